//! Runs a configured hook command on a made-up event, as its host would,
//! and says what the host would make of the answer. The event's command is only judged, never run.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Output};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::settings::TIMEOUT_SECONDS;
use super::spec::Spec;

/// Tells the doctor's calls from an agent's in the audit log.
const SESSION: &str = "menshen-doctor";

pub enum Answer {
    /// The call goes on to the host's own checks, or to the person.
    Passes,
    /// With the hook's message.
    Blocks(String),
    /// Not an answer that the host can be relied on to obey. Says what came instead.
    Unusable(String),
}

pub struct Probe<'a> {
    pub spec: &'a Spec,
    pub hook_command: &'a str,
    pub folder: &'a Path,
}

impl Probe<'_> {
    pub fn shell_call(&self, command: &str) -> Answer {
        let event = (self.spec.shell_event)(SESSION, &self.folder.to_string_lossy(), command);
        self.send(&event.to_string())
    }

    pub fn malformed_event(&self) -> Answer {
        self.send(&format!("{{\"session_id\": \"{SESSION}\", "))
    }

    fn send(&self, event: &str) -> Answer {
        match self.run(event) {
            Ok(output) => self.interpret(&output),
            Err(error) => Answer::Unusable(error.to_string()),
        }
    }

    fn run(&self, event: &str) -> io::Result<Output> {
        // Files in place of pipes: nothing can fill up or stay open, so the deadline is the only wait.
        let (mut stdin, stdout, stderr) =
            (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(event.as_bytes())?;
        stdin.rewind()?;
        let mut child = Command::new("/bin/sh")
            .args(["-c", self.hook_command])
            .current_dir(self.folder)
            .envs(self.spec.project_variable.map(|name| (name, self.folder)))
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;

        let deadline = Instant::now() + Duration::from_secs(TIMEOUT_SECONDS);
        while Instant::now() < deadline {
            if let Some(status) = child.try_wait()? {
                return Ok(Output { status, stdout: content_of(stdout)?, stderr: content_of(stderr)? });
            }
            thread::sleep(Duration::from_millis(2));
        }
        child.kill()?;
        child.wait()?;
        Err(io::Error::other(format!("no answer in {TIMEOUT_SECONDS} seconds")))
    }

    fn interpret(&self, output: &Output) -> Answer {
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let (stdout, stderr) = (stdout.trim(), stderr.trim());
        if output.status.code() == Some(2) && !stderr.is_empty() {
            return Answer::Blocks(stderr.to_owned());
        }
        if !output.status.success() {
            return Answer::Unusable(format!("{}\n{stderr}", output.status));
        }
        if stdout.is_empty() {
            return Answer::Passes;
        }
        let Ok(answer) = serde_json::from_str::<Value>(stdout) else {
            return Answer::Unusable(format!("not one JSON object: {stdout}"));
        };
        let text_at = |pointer| answer.pointer(pointer).and_then(Value::as_str);
        match text_at(self.spec.decision_at) {
            Some("deny") => Answer::Blocks(text_at(self.spec.reason_at).unwrap_or_default().to_owned()),
            Some(other) if !self.spec.other_decisions.contains(&other) => {
                Answer::Unusable(format!("the decision \"{other}\""))
            }
            _ => Answer::Passes,
        }
    }
}

fn content_of(mut file: File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut content)?;
    Ok(content)
}
