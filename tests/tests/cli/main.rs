//! The commands that need no cluster, run as a process on files in a scratch folder.

mod change;
mod files;
mod import;
mod manifests;
mod packing;
mod releases;
mod shadow;
mod simulate;
mod validate;
mod workloads;

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::Value;

#[derive(Debug)]
struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

/// Runs `berth` with the words of `args` among `files`. The one named `-` is standard input.
fn berth<T: AsRef<[u8]>>(args: &str, files: &[(&str, T)]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_berth-tests"));
    for (name, content) in files {
        if *name == "-" {
            command.write_stdin(content.as_ref());
        } else {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
    }
    let output = command.args(args.split_whitespace()).current_dir(&folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let code = output.status.code().expect("berth was killed by a signal");
    Output { code, stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Output {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn said(&self, text: &str) -> &Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(all.contains(text), "no {text:?} in:\n{all}");
        self
    }

    #[track_caller]
    fn refused(&self, text: &str) -> &Self {
        assert_eq!(self.said(text).code, 1, "{self:?}");
        self
    }

    /// The runs of `simulate -o json`.
    #[track_caller]
    fn runs(self) -> Value {
        serde_json::from_str::<Value>(&self.succeeded().stdout).unwrap()["runs"].take()
    }
}

/// The one run of the default profile on `documents`.
#[track_caller]
fn simulated(flags: &str, documents: &[String]) -> Value {
    simulation(flags, documents).runs()[0].take()
}

fn simulation(flags: &str, documents: &[String]) -> Output {
    berth(&format!("simulate c.yaml -o json {flags}"), &[("c.yaml", documents.concat())])
}

/// A YAML document of two lines. `metadata` starts with the name.
fn object(kind: &str, metadata: &str, fields: &str) -> String {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {metadata}}}, {fields}}}\n"
    )
}

fn node(metadata: &str, cpu: u32) -> String {
    object(
        "v1/Node",
        metadata,
        &format!("status: {{allocatable: {{cpu: {cpu}, memory: 16Gi, pods: 110}}}}"),
    )
}

fn pod(metadata: &str, cpu: u32, spec: &str) -> String {
    object("v1/Pod", metadata, &pod_spec(cpu, spec))
}

fn pod_spec(cpu: u32, spec: &str) -> String {
    format!("spec: {{containers: [{{name: c, resources: {{requests: {{cpu: {cpu}}}}}}}], {spec}}}")
}

fn profile(name: &str, spec: &str) -> String {
    object("scheduling.berth.dev/v1alpha1/SchedulerProfile", name, &format!("spec: {{{spec}}}"))
}

#[test]
fn completions_offer_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        berth::<&str>(&format!("completions {shell}"), &[])
            .succeeded()
            .said("simulate")
            .said("afresh");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_without_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    // The second node replaces the first, which is remarked on.
    let objects = [node("a", 1), node("a", 1), pod("p", 1, ""), profile("x", "")];
    fs::write(folder.path().join("c.yaml"), objects.concat()).unwrap();
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for (args, stdout, code) in [
        ("completions bash", closed(), 141),
        ("validate c.yaml", closed(), 141),
        ("simulate c.yaml", closed(), 141),
        ("simulate c.yaml -o json", closed(), 141),
        ("simulate c.yaml -o html", closed(), 141),
        ("simulate c.yaml -o markdown", closed(), 141),
        ("simulate c.yaml", Stdio::null(), 0),
        ("simulate absent.yaml", Stdio::null(), 1),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_berth-tests"));
        command.args(args.split(' ')).current_dir(&folder).stdout(stdout).stderr(closed());
        assert_eq!(command.status().unwrap().code(), Some(code), "{args}");
    }
}
