//! What can be wrong with a spec, and where. Users' text is always quoted and escaped.

use std::fmt;

use crate::{OriginError, extension_point::ExtensionPoint};

/// The most that the absolute values of a profile's score weights may add up to, so that a node's
/// total score fits in 32 bits.
pub const MAX_TOTAL_WEIGHT: u64 = 20_000_000;

/// A field that makes its profile invalid.
///
/// Reads: `spec.plugins.score.enabled[0].name: no plugin is named "NodeAfinity"; try "NodeAffinity"`
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{path}: {cause}")]
#[non_exhaustive]
pub struct FieldError {
    /// Where it is.
    pub path: FieldPath,
    /// What is wrong, and how to mend it.
    pub cause: Cause,
}

/// A setting that is valid, and probably does not do what its author meant.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{path}: {concern}")]
#[non_exhaustive]
pub struct Warning {
    /// Where it is.
    pub path: FieldPath,
    /// What it does instead.
    pub concern: Concern,
}

/// Why a field is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Cause {
    #[error("unknown field{0}")]
    UnknownField(Suggestion),
    #[error("is required")]
    Required,
    #[error("must be {expected}, not {found}")]
    WrongType { expected: &'static str, found: &'static str },
    #[error("must be at least {min}, not {value}")]
    TooSmall { min: i64, value: i64 },
    #[error("must be at most {max}, not {value}")]
    TooLarge { max: i64, value: i64 },
    #[error("is nested deeper than the limit of {max} levels")]
    TooDeep { max: usize },
    #[error("must not be empty")]
    Empty,
    #[error("may hold at most {max} {unit}, not {len}")]
    TooLong { max: usize, len: usize, unit: &'static str },
    #[error("must be one of {}, not {value:?}", allowed.join(", "))]
    NotOneOf { value: String, allowed: Vec<String> },
    #[error("{0:?} is listed twice")]
    Duplicate(String),

    #[error("no plugin is named {name:?}{nearest}")]
    UnknownPlugin { name: String, nearest: Suggestion },
    #[error("plugin {name:?} does not run at {point}")]
    WrongPoint { name: String, point: ExtensionPoint },
    #[error("exactly one plugin must sort the queue, not {0}; PrioritySort does unless disabled")]
    QueueSortCount(usize),
    #[error(
        "no plugin binds pods; leave DefaultBinder enabled, also beside an extender that binds"
    )]
    NoBinder,
    #[error(
        "{name} runs at {point} and fails for every pod unless it also runs at {needs}; \
         enable it at {needs} or disable it at {point}"
    )]
    MissingPoint { name: &'static str, point: ExtensionPoint, needs: ExtensionPoint },
    #[error("the score weights add up to {0}, and may add up to at most {MAX_TOTAL_WEIGHT}")]
    WeightsTooLarge(u64),
    #[error(
        "this weight makes the sum of the weights so far negative, which kube-scheduler refuses"
    )]
    WeightsNegative,

    #[error("is an argument of {owner}, not of {plugin:?}")]
    ForeignArgument { owner: &'static str, plugin: String },
    #[error("is for plugins that are not built in")]
    CustomOnBuiltIn,
    #[error("must be {expected:?}, not {found:?}")]
    WrongKind { expected: String, found: String },
    #[error("{0:?} is a resource, not a group; give only the part before the slash")]
    GroupHasSlash(String),
    #[error(
        "{0:?} is not a qualified name: an optional DNS subdomain and '/', then 1 to 63 letters, \
         digits, '-', '_' or '.', starting and ending with a letter or digit"
    )]
    NotQualified(String),
    #[error(
        "{0:?} is not a label value: at most 63 letters, digits, '-', '_' or '.', starting and \
         ending with a letter or digit"
    )]
    NotLabelValue(String),
    #[error("{0:?} is not an object's name: lower-case letters, digits, '-' and '.'")]
    NotObjectName(String),
    #[error("{0:?} is not an extended resource, such as example.com/gpu")]
    NotExtended(String),
    #[error("{0:?} is not a duration of zero or more, such as 500ms, 10s or 1m30s")]
    NotDuration(String),
    #[error("operator {operator} takes {takes}")]
    WrongValues { operator: String, takes: &'static str },
    #[error("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")]
    NoCandidates,
    #[error("must be greater than the utilization of the point before")]
    NotRising,
    #[error("must be List when defaultConstraints are given")]
    ConstraintsNeedList,
    #[error("must not be set: each pod's selector comes from its Services and its controller")]
    SelectorForbidden,

    #[error(transparent)]
    Url(#[from] OriginError),
    #[error("{0:?} cannot be part of a URL's path")]
    NotPath(String),
    #[error("must be at least 1 when prioritizeVerb is set")]
    ExtenderWeight,
    #[error("only one extender can bind")]
    SecondBinder,
    #[error(
        "is not supported; put tls.crt, tls.key and ca.crt in a Secret in berth's namespace and \
         name it in tlsConfig.secretName (a CA can also go in tlsConfig.caData)"
    )]
    UseSecret,

    /// Anything else, such as what a plugin says of its `args.custom`.
    #[error("{0}")]
    Other(String),

    #[error("{0:?} is not a resource as pods request it, such as cpu or nvidia.com/gpu")]
    NotResource(String),
}

/// Why a setting earns a warning.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Concern {
    #[error("no plugin is named {name:?}, so this has no effect{nearest}")]
    UnknownPlugin { name: String, nearest: Suggestion },
    #[error("plugin {0:?} is not enabled, so its arguments have no effect")]
    ArgumentsUnused(String),
    #[error("nodes offer no resource {name:?} to score, so this has no effect{nearest}")]
    UnknownResource { name: String, nearest: Suggestion },
    #[error("{0:?} is never ignored: only extended resources, such as example.com/gpu, can be")]
    NotIgnorable(String),
    #[error(
        "naming {name} without a weight lowers its weight from {default} to 1; \
         add \"weight: {default}\" to keep it"
    )]
    WeightLost { name: &'static str, default: i32 },
    #[error("has no effect here: weights count at score and multiPoint only")]
    WeightUnused,
    #[error(
        "default topology spreading will undo this packing for pods of a ReplicaSet, StatefulSet \
         or Service; give PodTopologySpread \"defaultingType: List\", or disable it at score"
    )]
    SpreadingUndoesPacking,
    #[error("has no effect unless type is RequestedToCapacityRatio")]
    CurveUnused,
    #[error("has no effect: an extender's ignoredByScheduler resources replace this list")]
    IgnoredResourcesReplaced,
    #[error("has no effect: urlPrefix does not start with https://")]
    TlsUnused,
    #[error("has no verb, so it is never called")]
    ExtenderUnused,
    #[error("has no effect: a gang that does not fit holds no room, so there is none to take back")]
    GangsNeverWaitInPart,
    #[error("has no effect: every profile treats the PodGroups of scheduling.k8s.io alike")]
    NativeGangsNotConfigurable,
    #[error("has no effect: berth never preempts for a running pod's resize")]
    NoPreemptionForResize,
    #[error("{name} no longer filters, so {consequence}")]
    FilterDisabled { name: &'static str, consequence: &'static str },
}

/// The name that was probably meant, if there is one. Reads `; try "name"`, or nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Suggestion(pub Option<String>);

impl Suggestion {
    /// The candidate most like `given`, unless none is close enough for `given` to be a misspelling
    /// of it.
    pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let given: String = given.chars().take(64).flat_map(char::to_lowercase).collect();
        let likeness = |name: &str| {
            let name = name.to_lowercase();
            let spelling = strsim::normalized_damerau_levenshtein(&given, &name);
            let abbreviates = given.len() >= 3 && name.contains(&given);
            if abbreviates { 0.6 + 0.4 * spelling } else { spelling }
        };
        let best = candidates
            .into_iter()
            .map(|name| (likeness(name), name))
            .filter(|(likeness, _)| *likeness >= 0.6)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        Self(best.map(|(_, name)| name.to_owned()))
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|name| write!(f, "; try {name:?}"))
    }
}

/// The way from an object's root to one of its fields. Reads: `spec.extenders[0].weight`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(Vec<Segment>);

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    /// Into a map.
    Field(String),
    /// Into a list.
    Index(usize),
}

impl FieldPath {
    /// `spec`.
    pub fn spec() -> Self {
        Self::default().field("spec")
    }

    /// The path of a field of this map.
    pub fn field(&self, name: &str) -> Self {
        self.0.iter().cloned().chain([Segment::Field(name.to_owned())]).collect()
    }

    /// The path of an item of this list.
    pub fn index(&self, index: usize) -> Self {
        self.0.iter().cloned().chain([Segment::Index(index)]).collect()
    }

    /// The steps, from the root.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// An error about this field.
    pub fn error(self, cause: Cause) -> FieldError {
        FieldError { path: self, cause }
    }
}

impl FromIterator<Segment> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(name) if position == 0 => write!(f, "{}", name.escape_debug())?,
                Segment::Field(name) => write!(f, ".{}", name.escape_debug())?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// Gathers errors and warnings, so that a check never has to stop at the first.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) errors: Vec<FieldError>,
    pub(crate) warnings: Vec<Warning>,
}

impl Findings {
    pub(crate) fn refuse(&mut self, path: FieldPath, cause: Cause) {
        self.errors.push(FieldError { path, cause });
    }

    pub(crate) fn warn(&mut self, path: FieldPath, concern: Concern) {
        self.warnings.push(Warning { path, concern });
    }
}
