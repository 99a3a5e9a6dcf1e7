//! What names a pool and a device.

use std::fmt;

use crate::Symbol;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PoolId {
    pub(crate) driver: Symbol,
    pub(crate) name: Symbol,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DeviceId {
    pub(crate) pool: PoolId,
    pub(crate) name: Symbol,
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.driver, self.name)
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.pool, self.name)
    }
}
