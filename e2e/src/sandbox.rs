//! Processes and files that cannot outlive the process that made them.
//!
//! Destructors do not run after SIGKILL, so each sandbox has a shell that leads a process group
//! and waits on a pipe. Every program joins that group before it starts. However the owner ends, the
//! kernel closes the pipe, and the group's leader removes the folder and kills the group.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::wait;

/// What the group's leader runs. It ignores SIGHUP, which an orphaned group gets if a member is frozen.
const CLEANUP: &str =
    r#"trap '' HUP; read -r _; [ -n "$BERTH_E2E_KEEP" ] || rm -rf -- "$1"; kill -s KILL 0"#;

/// A temporary folder and a process group. Dropping it ends both.
pub struct Sandbox {
    folder: PathBuf,
    leader: Child,
}

impl Sandbox {
    /// Makes an empty folder that only this user can read.
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("berth-e2e-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let leader = Command::new("sh")
            .args(["-c", CLEANUP, "cleanup"])
            .arg(folder.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start sh")?;
        Ok(Self { folder: folder.keep(), leader })
    }

    /// Where a file of this name belongs.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Starts a program, with its output in `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.path(&format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log)?;
        let child = isolate(command)
            .process_group(self.leader.id().try_into()?)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Process { name: name.to_owned(), child, log, quiet: false })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the leader's pipe first.
        let _ = self.leader.wait();
    }
}

/// Keeps a program on loopback: away from the user's proxy and, inside a pod, from that pod's cluster.
/// A proxy that the command itself names stays.
pub(crate) fn isolate(command: &mut Command) -> &mut Command {
    for name in ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"] {
        for variable in [name, &name.to_lowercase()] {
            if command.get_envs().all(|(set, _)| set != variable) {
                command.env_remove(variable);
            }
        }
    }
    command.env_remove("KUBERNETES_SERVICE_HOST")
}

/// What a test may send to a process, besides [`Process::kill`].
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// SIGTERM.
    Terminate,
    /// SIGINT.
    Interrupt,
    /// SIGSTOP.
    Freeze,
    /// SIGCONT.
    Thaw,
}

/// A running program. Dropping it kills it.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    quiet: bool,
}

impl Process {
    /// Keeps the log out of a failed test's output, where it would bury the scheduler's.
    pub(crate) fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    /// The process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once it has been reaped, the ID may be another process's.
        self.ensure_running()?;
        let name = match signal {
            Signal::Terminate => "TERM",
            Signal::Interrupt => "INT",
            Signal::Freeze => "STOP",
            Signal::Thaw => "CONT",
        };
        let sent =
            Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.id())]).status()?;
        ensure!(sent.success(), "cannot send SIG{name} to {}", self.name);
        Ok(())
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        // Both fail only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Waits for the process to end by itself.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait::until(&format!("{} ends", self.name), || Ok(self.child.try_wait()?))
    }

    /// Fails, with the end of the log, if the process has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended with {status}:\n{}", self.name, tail(&self.log)),
            None => Ok(()),
        }
    }

    /// The file that takes standard output and standard error.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Everything that the process has written.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() && !self.quiet {
            eprintln!("--- the end of {}'s log ---\n{}", self.name, tail(&self.log));
        }
    }
}

fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn tail(path: &Path) -> String {
    let log = read_log(path);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}
