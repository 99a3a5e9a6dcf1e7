//! From paths to text.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::OnceLock,
};

use walkdir::{DirEntry, WalkDir};

use super::{dump, helm, message::Message};

const MAX_MIB: u64 = 512;
const MAX_BYTES: u64 = MAX_MIB << 20;
const MAX_YAML_LINE: usize = 1000;

/// The text of one file.
#[derive(Debug)]
pub(super) struct Source {
    pub(super) name: String,
    pub(super) text: String,
    pub(super) lines: Lines,
    /// It was found in a folder, where files that are no manifests are to be expected.
    pub(super) from_folder: bool,
    /// The offset of each line feed, once a message has needed a line.
    line_ends: OnceLock<Vec<usize>>,
}

/// How a source's lines relate to those of the file that the user sees.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lines {
    /// They follow this many lines of the file.
    After(usize),
    /// They are all within this line of the file, as in a quoted string.
    Within(usize),
}

impl Source {
    pub(super) fn new(name: String, text: String, lines: Lines) -> Self {
        Self { name, text, lines, from_folder: false, line_ends: OnceLock::new() }
    }

    /// The file's line for the `line`th of the part of the text that begins at byte `start`.
    pub(super) fn line(&self, start: usize, line: usize) -> usize {
        let find_ends = || self.text.match_indices('\n').map(|(at, _)| at).collect();
        let earlier = self.line_ends.get_or_init(find_ends).partition_point(|end| *end < start);
        match self.lines {
            Lines::After(before) => before + earlier + line,
            Lines::Within(line) => line,
        }
    }

    pub(super) fn message(&self, line: Option<usize>, text: impl ToString) -> Message {
        let mut text = text.to_string();
        // An action within quotes is good YAML, and fails only as a value.
        if line.and_then(|line| self.text_of(line)).is_some_and(helm::has_action)
            && !text.contains(helm::ADVICE)
        {
            text = format!("{text}; {}", helm::ADVICE);
        }
        Message { file: self.name.clone(), line, text }
    }

    /// The line with this number, unless it is too long to be one of hand-written YAML.
    fn text_of(&self, line: usize) -> Option<&str> {
        let ends = self.line_ends.get().filter(|_| matches!(self.lines, Lines::After(0)))?;
        let start = line.checked_sub(2).map_or(Some(0), |before| Some(ends.get(before)? + 1))?;
        let end = ends.get(line.checked_sub(1)?).copied().unwrap_or(self.text.len());
        Some(&self.text[start..end]).filter(|text| text.len() <= MAX_YAML_LINE)
    }
}

/// Opens each file only when it is asked for.
pub(super) fn open_all(
    paths: &[impl AsRef<Path>],
) -> impl Iterator<Item = Result<Source, Message>> {
    paths.iter().map(AsRef::as_ref).flat_map(|path| -> Box<dyn Iterator<Item = _>> {
        if path == Path::new("-") {
            Box::new([decode("<stdin>".to_owned(), io::stdin().lock(), false)].into_iter())
        } else if path.is_dir() {
            Box::new(open_folder(path))
        } else {
            Box::new([open(path, false)].into_iter())
        }
    })
}

fn open_folder(folder: &Path) -> impl Iterator<Item = Result<Source, Message>> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_manifest = |entry: &DirEntry| {
        let extension = entry.path().extension().unwrap_or_default();
        entry.file_type().is_file()
            && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    entries.filter_entry(is_visible).filter_map(move |entry| match entry {
        Ok(entry) => is_manifest(&entry).then(|| open(entry.path(), true)),
        // A link back to a folder that is being read holds nothing new.
        Err(error) if error.loop_ancestor().is_some() => None,
        Err(error) => Some(Err(Message::about_file(folder.display(), error))),
    })
}

fn open(path: &Path, from_folder: bool) -> Result<Source, Message> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Message::about_file(&name, error))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
        return Err(too_large(&name));
    }
    decode(name, file, from_folder)
}

fn decode(name: String, reader: impl Read, from_folder: bool) -> Result<Source, Message> {
    let mut bytes = Vec::new();
    let read = reader.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Message::about_file(&name, error))? as u64 > MAX_BYTES {
        return Err(too_large(&name));
    }
    // A byte-order mark selects UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = dump::without_logs(text.into_owned());
    let source = Source { from_folder, ..Source::new(name, text, Lines::After(0)) };
    match source.text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(source.message(
            Some(source.line(at, 1)),
            "is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8",
        )),
        None => Ok(source),
    }
}

fn too_large(name: &str) -> Message {
    Message::about_file(name, format_args!("is larger than the limit of {MAX_MIB} MiB; split it"))
}
