//! Makes scripts and words by filling templates at random, to a limited depth.
//! The first argument of each stub is a serial number, so that no run can pass for another.

use fastrand::Rng;

use crate::common::pick;
use crate::templates::*;

pub struct Generator {
    random: Rng,
    /// Gives each stub's run, function and counter a name of its own.
    serial: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), serial: 0 }
    }

    pub fn script(&mut self) -> String {
        self.serial = 0;
        let depth = self.random.usize(3..8);
        let mut script = self.part('l', depth);
        // Bash joins lines almost anywhere, even within an operator or a keyword.
        for _ in 0..*pick(&mut self.random, &[0, 0, 1, 3]) {
            let at = self.random.usize(..script.len());
            let is_between_plain = |pair: &str| !pair.contains(['\\', '\n']);
            if !script.contains('#') && script.get(at.saturating_sub(1)..=at).is_some_and(is_between_plain) {
                script.insert_str(script.floor_char_boundary(at), "\\\n");
            }
        }
        format!("{VARIABLES}{script}")
    }

    pub fn plain_word(&mut self) -> String {
        (0..self.random.usize(1..4)).map(|_| self.part('p', 2)).collect()
    }

    fn part(&mut self, kind: char, depth: usize) -> String {
        let templates: &[&str] = match kind {
            'i' => {
                self.serial += 1;
                return format!("i{}", self.serial);
            }
            'l' if depth == 0 => &["‹s›"],
            'l' => LISTS,
            'c' if depth == 0 || self.random.u8(..3) == 0 => SIMPLE,
            'c' => COMMANDS,
            's' if depth == 0 => &SIMPLE[..4],
            's' => SIMPLE,
            'a' => ASSIGNMENTS,
            'h' => HEREDOCS,
            't' => TEXTS,
            'w' if depth == 0 => &["a", "$v", "\"$v\"", "$1", "$n", "\"${r[@]}\"", "$e"],
            'w' => &["‹p›", "‹p›‹p›", "‹v›", "$v", "‹x›", "\"‹x›\"", "a‹x›", "'$(ok ‹i›)'"],
            'x' => SUBSTITUTIONS,
            'm' => ARITHMETIC,
            'p' => PLAIN,
            'v' => PARAMETERS,
            'g' => PATTERNS,
            'd' => DEFAULTS,
            _ => panic!("no part is of the kind {kind}"),
        };
        let mut pieces = pick(&mut self.random, templates).split(['‹', '›']);
        let (mut text, mut name) = (pieces.next().unwrap().to_owned(), String::new());
        while let (Some(kind), Some(after)) = (pieces.next(), pieces.next()) {
            // `k` makes a name, and `K` repeats it.
            match kind {
                "k" => name = self.part('i', 0),
                "K" => {}
                _ => text += &self.part(kind.parse().unwrap(), depth.saturating_sub(1)),
            }
            text += if matches!(kind, "k" | "K") { &name } else { "" };
            text += after;
        }
        text
    }
}
