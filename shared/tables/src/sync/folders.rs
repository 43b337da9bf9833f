use lakereflex_core::Location;
use lakereflex_core::state::STATE_FOLDER;

/// Where one table's files of ours are. Each lies in a root folder that starts with `_`, which VACUUM spares.
pub struct Folders {
    pub state: Location,
    pub index: Location,
    /// When each copy and manifest that nothing lists was first seen so.
    pub unlisted: Location,
    pub copies: Location,
    pub spectrum: Location,
    pub symlinks: Location,
    /// Holds all but the symlink manifests.
    pub own: Location,
}

impl Folders {
    pub fn new(root: &Location) -> Self {
        let own = root.join(STATE_FOLDER).join("sync/");
        Self {
            state: own.join("state.json"),
            index: own.join("index/"),
            unlisted: own.join("unlisted.json"),
            copies: own.join("copies/"),
            spectrum: own.join("spectrum/"),
            symlinks: root.join("_symlink_format_manifest/"),
            own,
        }
    }
}
