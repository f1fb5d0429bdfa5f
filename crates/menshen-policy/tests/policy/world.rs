//! A small imaginary machine, and short ways to compile a policy and decide on it.

use menshen_policy::files::{LastLink, MemoryFiles};
use menshen_policy::{
    Caller, Effect, Layout, Mode, Policy, PolicyError, Request, ResolvedPath, User, Verdict, decide,
};
use serde_json::Value;

pub const PATHS: [&str; 8] =
    ["a", "src/a.py", "src/b.rs", "docs/x.md", ".env", "../notes", "../.ssh/key", "/tmp/t"];

pub struct World {
    pub files: MemoryFiles,
    pub layout: Layout,
}

pub fn compile(text: &str) -> Result<Policy, PolicyError> {
    Policy::of_text(text)
}

pub fn caller(role: &str, mode: Mode) -> Caller {
    let attributes = serde_json::Map::from_iter([("team".to_owned(), "blue".into())]);
    Caller {
        user: User { id: "dev".to_owned(), roles: vec![role.to_owned()], attributes },
        agent: Some("bot".to_owned()),
        session: None,
        mode,
    }
}

impl World {
    pub fn new() -> Self {
        let mut files = MemoryFiles::default();
        files.add("/home/dev/project/.git/", "");
        let layout = Layout::new(&files, "/home/dev", "/home/dev/project");
        PATHS.iter().for_each(|path| files.add(&menshen_policy::files::tidy(&layout.absolute(path)), ""));
        Self { files, layout }
    }

    pub fn path(&self, path: &str) -> ResolvedPath {
        ResolvedPath::resolve(&self.files, &self.layout.root, path, LastLink::Follow).unwrap()
    }

    pub fn decide(
        &self,
        policy: &Policy,
        caller: &Caller,
        tool: &str,
        args: &Value,
        effects: &[Effect],
    ) -> Verdict {
        // A Friday, at 10:00 UTC.
        let request = Request {
            caller,
            tool,
            declared: policy.tool(tool),
            args: args.as_object().unwrap(),
            facts: &serde_json::Map::new(),
            grants: &[],
            now: 1_798_797_600,
        };
        decide(policy, &policy.places(&self.layout, &self.files), &request, effects.to_vec())
    }
}
