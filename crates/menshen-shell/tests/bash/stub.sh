#!/bin/sh
# Logs the number of its words and then each word, in one write, so that stubs side by side do not mix.
name=${0##*/}
printf '%s\0' $(($# + 1)) "$name" "$@" >&9
[ "$name" != say ] || printf '%s\n' "$*"
[ "$name" != no ]
