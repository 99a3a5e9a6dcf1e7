//! From text to documents, as JSON if it is JSON, and otherwise as YAML.

use std::{ops::Range, sync::Arc};

use serde::de::DeserializeSeed;
use serde_json::value::RawValue;
use serde_saphyr::{MessageFormatter, UserMessageFormatter, budget::BudgetBreach};

use super::{
    aliases::Expansion, helm, manifest::Visit, message::Message, objects::Objects, place::Place,
    source::Source,
};

/// As deep as serde_json goes.
const MAX_DEPTH: usize = 127;
/// What both parsers say, without naming a limit, when their own is reached first.
const RECURSION: &str = "recursion limit exceeded";
/// With its aliases expanded, a YAML document may be this many times its size.
const MAX_EXPANSION: usize = 100;

pub(super) fn read(source: &Arc<Source>, visit: Visit) -> Result<(), Message> {
    let text = source.text.as_str();
    let as_json = text.trim_start().starts_with(['{', '[']).then(|| json_documents(text));
    let not_json = match as_json {
        Some(Ok(documents)) => {
            return documents.into_iter().try_for_each(|range| read_json(source, range, visit));
        }
        Some(Err(error)) if error.is_eof() => return Err(json_error(source, 0, &error)),
        Some(Err(error)) => Some(error),
        None => None,
    };
    // YAML can begin with a brace too, so it is tried next. If that also fails and the first key is
    // quoted, the text was probably meant as JSON, and the JSON error is reported.
    let meant_json = text.trim_start_matches(|c: char| c.is_whitespace() || "[{".contains(c));
    let not_json = not_json.filter(|_| meant_json.starts_with('"'));
    let (documents, mut expansion) = (yaml_documents(text), Expansion::new(text.len()));
    for range in &documents {
        expansion.add(&text[range.clone()]).map_err(|(line, excess)| {
            source.message(Some(source.line(range.start, line)), excess)
        })?;
    }
    for range in documents {
        let mut objects = Objects::new(Place::document(source, range.clone()), visit);
        let (document, options) = (&text[range.clone()], yaml_options(range.len()));
        let parsed =
            serde_saphyr::with_deserializer_from_str_with_options(document, options, |de| {
                objects.root().deserialize(de)
            });
        objects.finish()?;
        parsed.map_err(|error| match &not_json {
            Some(error) => json_error(source, 0, error),
            None => yaml_error(source, &range, &error),
        })?;
    }
    Ok(())
}

/// One value, or many in a row as `jq` prints them.
fn json_documents(text: &str) -> serde_json::Result<Vec<Range<usize>>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut documents = Vec::new();
    while let Some(value) = values.next().transpose()? {
        documents.push(values.byte_offset() - value.get().len()..values.byte_offset());
    }
    Ok(documents)
}

fn read_json(source: &Arc<Source>, range: Range<usize>, visit: Visit) -> Result<(), Message> {
    let mut objects = Objects::new(Place::document(source, range.clone()), visit);
    let mut deserializer = serde_json::Deserializer::from_str(&source.text[range.clone()]);
    let parsed = objects.root().deserialize(&mut deserializer);
    objects.finish()?;
    parsed.map_err(|error| json_error(source, range.start, &error))
}

fn json_error(source: &Source, start: usize, error: &serde_json::Error) -> Message {
    let text = error.to_string();
    let text = match text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause) {
        RECURSION => too_deep(),
        _ if error.is_eof() => "the JSON ends early; was the file cut short?".to_owned(),
        cause if error.is_syntax() => format!("not JSON at column {}: {cause}", error.column()),
        cause => cause.to_owned(),
    };
    source.message(Some(source.line(start, error.line())), text)
}

/// Cuts at the `---` and `...` lines, which YAML allows nowhere inside a document, and leaves out
/// documents that hold only comments. The parser could do this, but not while lending a visitor.
fn yaml_documents(text: &str) -> Vec<Range<usize>> {
    let is_marker = |line: &str, marker| {
        line.strip_prefix(marker).is_some_and(|rest| rest.chars().take(1).all(char::is_whitespace))
    };
    let is_content = |line: &str| !line.trim_start().chars().take(1).all(|c| c == '#');
    let mut documents = Vec::new();
    let (mut start, mut offset, mut has_content) = (0, 0, false);
    for whole in text.split_inclusive(['\n', '\r']) {
        // Files that were joined with `cat` keep their byte-order marks.
        let line = whole.trim_start_matches('\u{feff}');
        let end = offset + whole.len();
        if is_marker(line, "---") || is_marker(line, "...") {
            documents.extend(has_content.then_some(start..offset));
            has_content = is_content(&line[3..]);
            start = if has_content { end - line.len() } else { end };
        } else {
            has_content |= is_content(line) && !line.starts_with('%');
        }
        offset = end;
    }
    documents.extend(has_content.then_some(start..offset));
    documents
}

/// The parser's default limits refuse real clusters' dumps. These grow with the text instead.
fn yaml_options(len: usize) -> serde_saphyr::Options {
    let expanded = len.saturating_mul(MAX_EXPANSION);
    serde_saphyr::options! {
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: expanded },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: expanded.min(len + (256 << 20)),
            max_recorded_anchor_events: expanded,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn yaml_error(source: &Source, document: &Range<usize>, error: &serde_saphyr::Error) -> Message {
    let cause = error.original_error();
    let text = match (error.budget_breach(), cause) {
        (Some(BudgetBreach::Depth { .. }), _) => too_deep(),
        (Some(_), _) | (_, serde_saphyr::Error::AliasReplayLimitExceeded { .. }) => {
            format!("aliases expand past the limit of {MAX_EXPANSION} times the document's size")
        }
        _ => match UserMessageFormatter.format_message(cause) {
            text if text == RECURSION => too_deep(),
            text => text.into_owned(),
        },
    };
    let (start, line) = (document.start, error.location().map_or(1, |it| it.line() as usize));
    // Text pasted from a web page can hold no-break spaces, which look like indentation but are
    // not.
    let culprit = source.text[start..].lines().nth(line.saturating_sub(1)).unwrap_or_default();
    if culprit.contains("{{") || source.text[document.clone()].lines().any(helm::has_action) {
        return source
            .message(Some(source.line(start, line)), format_args!("{} ({text})", helm::ADVICE));
    }
    let hint = if culprit.contains('\u{a0}') { "; the line holds a no-break space" } else { "" };
    source.message(Some(source.line(start, line)), text + hint)
}

fn too_deep() -> String {
    format!("is nested deeper than the limit of {MAX_DEPTH} levels")
}
