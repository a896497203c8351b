// SPDX-License-Identifier: GPL-2.0

//! A module whose devices can be opened only once it is sure to load.

use super::chrdev::{Operations, Registration};
use super::node::Class;
use kernel::{prelude::*, sync::Arc, ModuleMetadata};

/// The driver that [`Operations::open`] gets.
type DriverOf<T> = <<T as CharDriver>::File as Operations>::Driver;

/// A character-device driver. It is dropped when the module is unloaded, or fails to load.
pub(crate) trait CharDriver: Sized + Send + Sync {
    type File: Operations;

    /// Takes every step of loading that can fail. No device can be opened yet.
    fn load() -> Result<(Self, Arc<Class>, Arc<DriverOf<Self>>)>;
    /// Creates the device nodes, which work from the moment that they appear.
    fn publish(driver: &DriverOf<Self>);
}

/// The type for `module!`.
pub(crate) struct Module<T: CharDriver> {
    _files: Registration<T::File, Self>,
    _loaded: T,
}

impl<T: CharDriver> kernel::Module for Module<T>
where
    Self: ModuleMetadata,
{
    fn init(_: &'static ThisModule) -> Result<Self> {
        let (loaded, class, driver) = T::load()?;
        // SAFETY: Nothing fails after this. `module!` implements `ModuleMetadata` for one type, so
        // there is no other `T`.
        let files = unsafe { Registration::new(class, driver.clone()) }?;
        T::publish(&driver);
        Ok(Self {
            _files: files,
            _loaded: loaded,
        })
    }
}
