//! Recognises the templates of a Helm chart, which look like manifests and are none.

pub(super) const ADVICE: &str =
    "this is a template that has not been rendered; give berth the output of `helm template`";

/// Other programs' templates, such as those of alerts, stand in real manifests and use none of these.
const WORDS: [&str; 8] = [
    ".Values",
    ".Release",
    ".Chart",
    ".Capabilities",
    ".Files",
    "include \"",
    "define \"",
    "toYaml",
];

/// Whether a line of YAML holds an action of Helm's.
pub(super) fn has_action(line: &str) -> bool {
    let is_comment = line.trim_start().starts_with('#');
    let action = line.split_once("{{").map_or("", |(_, rest)| rest);
    !is_comment && WORDS.iter().any(|word| action.contains(word))
}
