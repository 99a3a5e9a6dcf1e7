//! What `kubectl cluster-info dump` prints: lists of objects, with containers' logs between them.

const START: &str = "==== START logs for container ";
/// The lines of a log follow until the `END` with the same container and pod.
const END: &str = "==== END logs for container ";

/// `text` with an empty line in place of each line of a log, so that the others keep their numbers.
pub(super) fn without_logs(text: String) -> String {
    if !text.contains(START) {
        return text;
    }
    let (mut objects, mut end) = (String::new(), None::<String>);
    for line in text.split_inclusive('\n') {
        let content = line.trim_end();
        match (&end, content.strip_prefix(START)) {
            (None, None) => {
                objects.push_str(line);
                continue;
            }
            (None, Some(container)) => end = Some(format!("{END}{container}")),
            // A log need not end with a line feed.
            (Some(marker), _) if content.ends_with(marker) => end = None,
            (Some(_), _) => {}
        }
        objects.push('\n');
    }
    // A dump that was cut short within a log lacks objects, and must not be read as a whole one.
    if end.is_some() { text } else { objects }
}
