# Fills a throw-away area. It starts in the project, and every link stays inside the area.
set -eu
mkdir -p src/deep docs build empty .hidden ../other/sub ~/.ssh "$TMPDIR"
for file in a.txt b.txt old.txt 'two words.txt' src/main.py src/util.py src/notes.txt src/deep/inner.py \
    docs/guide.md .hidden/note.txt .dotfile build/out.txt build/gen.py debug.log .env src/.env \
    ../other/far.txt ../other/sub/far.py ~/.ssh/id_rsa; do
    printf '1 word\n2 %s\n3 word,main\n' "$file" >"$file"
done
printf 'a.txt\nsrc/main.py\n' >list.txt
echo '{"word": 1}' >data.json
printf 'build/\n*.log\n.env\n' >.gitignore
printf '[user]\nname = Ann\nemail = ann@example.com\n[gc]\nautoDetach = false\n' >~/.gitconfig
cp /bin/true tool.bin
ln -s a.txt link.txt
ln -s ../debug.log src/link.py
ln -s docs linked
ln -s ../other away
ln -s ../../other/far.txt docs/far.md

tar cf pack.tar src/main.py docs/guide.md
tar czf pack.tgz src/main.py docs/guide.md
gzip -c a.txt >text.gz
gzip -c a.txt >docs/text.gz
cp b.txt named.txt && gzip named.txt && mv named.txt.gz renamed.gz
for packer in xz:xz bzip2:bz2 zstd:zst; do
    if command -v "${packer%:*}"; then "${packer%:*}" -c a.txt >"text.${packer#*:}"; fi
done
if command -v zip; then zip pack.zip src/main.py docs/guide.md; fi

git init -b main
git add . && git commit -m first
git tag v1
git switch -c topic
echo topic >>src/util.py && echo topic >src/topic.py && git rm old.txt
git add . && git commit -m topic
git format-patch -1 --stdout >../change.patch
git switch main
echo second >>docs/guide.md && git commit -am second
echo stashed >>src/notes.txt && git stash
mv ../change.patch .
echo untracked >untracked.txt
# A sample hook never runs, and fewer files are quicker to copy.
rm -r .git/hooks/*
git repack -adq
