//! Checks that a checkout runs its own code, by watching which files are opened while it is built and first launched.
//!
//! Redirecting covers the usual routes into the working tree, but a script can always take another. The comparison
//! would then measure the same code twice and find no change, so it is refused.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::export::RevisionExport;
use super::files::{self, with_bytecode};
use super::footprint::Footprint;
use super::home::{HomeProducts, change_time};
use crate::config::experiment::Site;
use crate::engine::{SideCheck, Step};
use crate::host::open_watch::OpenWatch;
use crate::host::{git, own_executable};
use crate::model::{Error, Key, Result};

/// How many files are looked at in the working tree, and in each folder outside it.
const MAX_WORKING_FILES: usize = 200_000;
const MAX_OUTSIDE_FILES: usize = 20_000;
/// The system's own folders. What lies there is neither a project's product nor worth listing.
const SYSTEM_FOLDERS: [&str; 10] =
    ["/bin", "/dev", "/etc", "/proc", "/sys", "/usr/bin", "/usr/include", "/usr/lib", "/usr/sbin", "/usr/share"];
const SEARCH_PATHS: [&str; 4] = ["PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "CLASSPATH"];
/// The files in which a build folder records where its sources are.
const BUILD_SETTINGS: [&str; 3] = ["CMakeCache.txt", "build.ninja", "config.status"];

/// Why a checkout must not use a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Leak {
    /// It is the working tree's version of a file that differs.
    Source,
    /// The checkout's build writes it outside the checkout, where the other side's build may write it too.
    SharedProduct,
    /// It is a program that was built from the working tree.
    Prebuilt,
    /// pip installed it from the working tree.
    Installed,
}

/// The change times of files.
type Stamps = HashMap<PathBuf, (i64, i64)>;

struct ActiveStep {
    watch: OpenWatch,
    forbidden: BTreeMap<PathBuf, Leak>,
    before: Stamps,
    started: SystemTime,
    /// See [`HomeProducts::suspects`].
    suspects: HashMap<PathBuf, SystemTime>,
}

pub struct IsolationCheck {
    revision: String,
    root: PathBuf,
    tree: PathBuf,
    /// Runner's own folders, which hold both sides' scratch files.
    own_folders: [PathBuf; 2],
    /// The files that differ between the checkout and the working tree, relative to their tops.
    differing: BTreeSet<PathBuf>,
    /// Those of `differing` that the checkout isn't known to use.
    unread: BTreeSet<PathBuf>,
    /// The absolute paths that the experiment mentions, and those that the checkout's links lead to.
    mentioned: BTreeSet<PathBuf>,
    /// The folders of `PATH` and the like.
    searched: BTreeSet<PathBuf>,
    /// The untracked programs that were copied into the checkout, and installed ones that are named like a source.
    stale_programs: Vec<PathBuf>,
    /// The files outside the checkout that its builds have written.
    written: BTreeSet<PathBuf>,
    /// The files outside the checkout as they were after its last build.
    after_build: Option<Stamps>,
    /// It is `None` if the experiment has no build.
    in_home: Option<HomeProducts>,
    has_launched: bool,
    active: Option<ActiveStep>,
    may_be_false_alarm: bool,
}

impl IsolationCheck {
    /// `footprint` is that of the checkout's experiment. `copied` are the files that the checkout got from the working
    /// tree, and `mentioned` the absolute paths in its settings, scripts and links.
    pub(super) fn new(
        export: &RevisionExport,
        footprint: &Footprint,
        site: &Site,
        differing: BTreeSet<PathBuf>,
        copied: &[PathBuf],
        mut mentioned: BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let (root, tree) = (export.root.clone(), export.tree.clone());
        let lists = SEARCH_PATHS.iter().filter_map(|name| footprint.variable(name));
        let searched =
            lists.flat_map(|list| Vec::from_iter(std::env::split_paths(&list))).filter(|it| it.is_absolute());
        let outside = || footprint.named.iter().filter(|path| !path.starts_with(&tree));
        let names: BTreeSet<_> = differing.iter().flatten().chain(root.file_name()).map(Path::new).collect();
        let is_namesake = |path: &&PathBuf| {
            names.iter().any(|name| name.file_stem() == path.file_name())
                && !is_system(path)
                && files::is_compiled(path)
        };
        let copies = untracked_programs(&root, copied.iter().map(|file| root.join(file)))?;
        let stale_programs = copies.iter().map(|file| tree.join(file)).chain(outside().filter(is_namesake).cloned());
        let stale_programs: Vec<PathBuf> = stale_programs.collect();
        mentioned.extend(outside().cloned());
        // A backend may read an input itself, and pass on what it holds.
        let is_input =
            |file: &PathBuf| [&footprint.named, &footprint.listed].iter().any(|it| it.contains(&tree.join(file)));
        let is_known = |file: &PathBuf| files::is_settings(file) || (is_input(file) && stale_programs.is_empty());
        Ok(Self {
            revision: export.commit.chars().take(12).collect(),
            own_folders: [&site.results, &site.cache].map(|path| path.canonicalize().unwrap_or(path.clone())),
            unread: differing.iter().filter(|file| !is_known(file)).cloned().collect(),
            mentioned,
            searched: searched.collect(),
            stale_programs: stale_programs.clone(),
            written: BTreeSet::new(),
            after_build: None,
            in_home: footprint.has_build.then(HomeProducts::default),
            has_launched: false,
            active: None,
            may_be_false_alarm: false,
            differing: differing.clone(),
            root: root.clone(),
            tree: tree.clone(),
        })
    }

    /// Whether the last refusal rests only on a file having been opened, which any other process may have done.
    pub fn may_be_false_alarm(&self) -> bool {
        self.may_be_false_alarm
    }

    /// The files that differ, and whether the checkout may use any of them.
    pub(super) fn differences(&self) -> (&BTreeSet<PathBuf>, bool) {
        let is_used = |file: &PathBuf| !self.has_launched || !(self.unread.contains(file) || files::is_settings(file));
        (&self.differing, self.differing.iter().any(is_used))
    }

    /// A hash of how the working tree differs from the checkout, unless it doesn't.
    pub(super) fn working_changes(&self) -> Option<Key> {
        let content = |file: &PathBuf| File::open(self.root.join(file)).and_then(Key::of_reader).ok();
        let changed = self.differing.iter().filter(|file| !files::is_document(file));
        let hashes: Vec<_> = changed.map(|file| (file.to_string_lossy(), content(file))).collect();
        (!hashes.is_empty()).then(|| Key::of(&hashes))
    }

    /// The real paths of what the experiment mentions outside the checkout. Folders that hold far more than a build's
    /// products, such as `/tmp` and the home folder, are left out.
    fn outside_paths(&self) -> BTreeSet<PathBuf> {
        let broad = [self.root.clone(), std::env::temp_dir(), "/tmp".into(), std::env::home_dir().unwrap_or_default()];
        let is_narrow = |path: &PathBuf| !broad.iter().any(|folder| folder.starts_with(path));
        let real = self.mentioned.iter().filter_map(|path| path.canonicalize().ok());
        real.filter(|path| is_narrow(path) && self.is_foreign(path)).collect()
    }

    fn is_foreign(&self, path: &Path) -> bool {
        let is_own = |folder: &PathBuf| path.starts_with(folder);
        !is_system(path) && !self.own_folders.iter().any(is_own) && !is_own(&self.tree)
    }

    /// The files at and under the mentioned paths, and those on `PATH` and the like.
    fn outside_stamps(&self) -> Stamps {
        let searched = self.searched.iter().filter_map(|path| path.canonicalize().ok());
        let searched = searched.filter(|path| self.is_foreign(path));
        let mut found: Vec<_> = searched.flat_map(|path| files::walk(&path, MAX_OUTSIDE_FILES, |_| false)).collect();
        let enters = |folder: &Path| self.is_foreign(folder) && !folder.ends_with("__pycache__");
        for path in self.outside_paths() {
            found.extend(files::walk(&path, MAX_OUTSIDE_FILES, enters));
            found.extend(path.metadata().ok().filter(|it| it.is_file()).map(|metadata| (path, metadata)));
        }
        found.into_iter().map(|(path, metadata)| (path, (metadata.ctime(), metadata.ctime_nsec()))).collect()
    }

    /// The programs that were built from the working tree: untracked ones inside it, and those in a build folder
    /// elsewhere that was set up for it.
    fn working_programs(&self) -> Result<Vec<PathBuf>> {
        let enters = |folder: &Path| self.is_foreign(folder) && !files::is_environment(folder);
        let inside = files::walk(&self.root, MAX_WORKING_FILES, enters).into_iter().map(|(path, _)| path);
        let mut programs = Vec::from_iter(untracked_programs(&self.root, inside)?.iter().map(|it| self.root.join(it)));
        let source = self.root.to_string_lossy();
        let is_set_up = |folder: &&Path| {
            let mut settings = BUILD_SETTINGS.iter().filter_map(|name| files::small_text(&folder.join(name)));
            settings.any(|text| text.contains(&*source))
        };
        let outside = self.outside_paths();
        for folder in BTreeSet::from_iter(outside.iter().filter_map(|path| path.ancestors().find(is_set_up))) {
            let built = files::walk(folder, MAX_OUTSIDE_FILES, enters).into_iter();
            programs.extend(built.filter(|(path, metadata)| files::is_program(path, metadata)).map(|(path, _)| path));
        }
        // The working tree may hold runner itself, which every worker runs.
        let runner = Path::new(&own_executable()).canonicalize().unwrap_or_default();
        programs.retain(|path| *path != runner && *path != runner.with_file_name("runner-mpi"));
        Ok(programs)
    }

    /// The modules that `pip install .` has copied from under `source` into an environment outside the checkout. The
    /// installer records their origin in `direct_url.json` (PEP 610).
    fn installed_copies(&self, source: &Path) -> Vec<PathBuf> {
        let programs = self.mentioned.iter().filter_map(|path| path.parent());
        let prefixes = self.searched.iter().map(PathBuf::as_path).chain(programs).filter_map(Path::parent);
        let mut copies = Vec::new();
        for prefix in BTreeSet::from_iter(prefixes.filter(|prefix| !prefix.starts_with(&self.tree))) {
            let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
            let pattern = format!("{prefix}/lib/python*/*-packages/*.dist-info/direct_url.json");
            for origin in glob::glob(&pattern).into_iter().flatten().flatten() {
                let is_copy = local_origin(&origin).is_some_and(|folder| folder.starts_with(source));
                let record = files::small_text(&origin.with_file_name("RECORD")).filter(|_| is_copy);
                let names = record.iter().flat_map(|text| text.lines()).filter_map(|line| line.split(',').next());
                let paths = names.filter_map(|name| Some(origin.parent()?.with_file_name(name)));
                copies.extend(paths.filter(|path| files::has_extension(path, &["py", "so"])).flat_map(with_bytecode));
            }
        }
        copies
    }

    /// The files that the checkout must not open in a step.
    fn forbidden(&self, step: Step) -> Result<BTreeMap<PathBuf, Leak>> {
        let mut forbidden = BTreeMap::new();
        let mut forbid = |paths: Vec<PathBuf>, leak| forbidden.extend(paths.into_iter().map(|path| (path, leak)));
        if step == Step::Launch && !self.differing.iter().all(|file| files::is_document(file)) {
            forbid(self.working_programs()?, Leak::Prebuilt);
            forbid(self.installed_copies(&self.root), Leak::Installed);
            forbid(self.written.iter().cloned().collect(), Leak::SharedProduct);
        }
        // A link that differs stands for its target, unless that is a file which both sides may share.
        let is_source = |path: &PathBuf| {
            let has_own =
                |real: PathBuf| real.strip_prefix(&self.root).is_ok_and(|inner| self.tree.join(inner).is_file());
            !path.is_symlink() || path.canonicalize().is_ok_and(has_own)
        };
        let sources = self.differing.iter().map(|file| self.root.join(file)).filter(is_source);
        forbid(sources.flat_map(with_bytecode).collect(), Leak::Source);
        Ok(forbidden)
    }

    /// A program that no build has made from the checkout's sources, although some of those differ and weren't read.
    fn stale_program<'p>(&'p self, opened: &BTreeSet<PathBuf>) -> Option<&'p PathBuf> {
        // A copy has the oldest possible time until a build replaces it.
        let is_rebuilt =
            |path: &Path| path.metadata().and_then(|it| it.modified()).ok() != Some(SystemTime::UNIX_EPOCH);
        let is_stale = |path: &&PathBuf| opened.contains(*path) && !(path.starts_with(&self.tree) && is_rebuilt(path));
        self.stale_programs.iter().find(is_stale).filter(|_| !self.unread.iter().all(|file| files::is_document(file)))
    }

    fn refusal(&self, path: &Path, leak: Leak) -> Error {
        let inner = path.strip_prefix(&self.tree).or(path.strip_prefix(&self.root));
        let name = inner.unwrap_or(path).display();
        let (what, help) = match leak {
            Leak::Source => (
                format!("reads the working tree's {name}"),
                "reach the project's files by paths relative to the experiment file, not through an absolute path in a \
                 script or a link from outside; for Python, drop `-I` and `-E`, and set `env.PYTHONPATH` to the \
                 package's relative folder",
            ),
            Leak::SharedProduct => (
                format!("builds {name} outside its checkout, where both sides share it"),
                "build into `{{ build_dir }}` or a relative folder, or install with `pip install -e`; the shared \
                 folder may hold old code now, so clean it",
            ),
            Leak::Prebuilt => (
                format!("runs {name}, which is not in git and wasn't built from its sources"),
                "give a `build` command that makes it, and run it by a relative path; if it is only a tool, keep it \
                 outside the repository",
            ),
            Leak::Installed => (
                format!("imports {name}, which was installed from the working tree"),
                "install the package with `pip install -e`",
            ),
        };
        Error::input(format!("revision {} would not run its own code: it {what}", self.revision)).help(help)
    }
}

impl SideCheck for IsolationCheck {
    fn begin(&mut self, step: Step) -> Result<()> {
        let (mut forbidden, before, mut suspects) = (self.forbidden(step)?, self.outside_stamps(), HashMap::new());
        if step == Step::Launch && !self.differing.iter().all(|file| files::is_document(file)) {
            // The other side's build may write a program that this side's build leaves alone.
            let is_new =
                |path: &&PathBuf| self.after_build.as_ref().is_some_and(|it| it.get(*path) != before.get(*path));
            let programs = before.keys().filter(is_new).filter(|path| is_program(path));
            programs.for_each(|path| _ = forbidden.entry(path.clone()).or_insert(Leak::Prebuilt));
            suspects = self.in_home.as_ref().map(HomeProducts::suspects).unwrap_or_default();
        }
        let own = self.unread.iter().map(|file| self.tree.join(file)).chain(self.stale_programs.iter().cloned());
        let watch = OpenWatch::start(forbidden.keys().chain(suspects.keys()).cloned().chain(own)).map_err(|error| {
            Error::machine(format!("can't watch which files revision {} reads: {error}", self.revision))
                .help("raise the limits `fs.inotify.max_user_watches` and `fs.inotify.max_user_instances`")
        })?;
        self.active = Some(ActiveStep { watch, forbidden, before, started: SystemTime::now(), suspects });
        Ok(())
    }

    fn end(&mut self, step: Step) -> Result<()> {
        let Some(ActiveStep { watch, forbidden, before, started, suspects }) = self.active.take() else {
            return Ok(());
        };
        let opened = watch.opened();
        self.unread.retain(|file| !opened.contains(&self.tree.join(file)));
        let mut written = self.outside_stamps();
        self.has_launched |= step == Step::Launch;
        if step == Step::Build {
            self.after_build = Some(written.clone());
            let mut in_home = self.in_home.take();
            let enters = |folder: &Path| self.is_foreign(folder) && !folder.starts_with(&self.root);
            in_home.iter_mut().for_each(|products| products.add_since(started, enters));
            self.in_home = in_home;
        }
        written.retain(|path, stamp| before.get(path) != Some(stamp));
        // A launch may write data wherever it likes. If it writes a program, it is a build too, as `make run` is.
        let written: BTreeSet<_> = written.into_keys().filter(|path| step == Step::Build || is_program(path)).collect();
        let mut leaks: Vec<_> = opened.iter().filter_map(|path| Some((*forbidden.get(path)?, path))).collect();
        // A file that keeps changing is a log.
        let was_read = |path: &&PathBuf| suspects.get(*path).is_some_and(|time| change_time(path) == Some(*time));
        leaks.extend(opened.iter().filter(was_read).map(|path| (Leak::SharedProduct, path)));
        let installed = self.installed_copies(&self.tree);
        self.may_be_false_alarm = !leaks.is_empty() && written.is_empty() && self.written.is_empty();
        leaks.extend(installed.last().map(|path| (Leak::SharedProduct, path)));
        self.written.extend(written.iter().cloned());
        if step == Step::Launch {
            leaks.extend(written.first().map(|path| (Leak::SharedProduct, path)));
            leaks.extend(self.stale_program(&opened).map(|path| (Leak::Prebuilt, path)));
        }
        leaks.into_iter().min().map_or(Ok(()), |(leak, path)| Err(self.refusal(path, leak)))
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| files::is_program(path, &metadata))
}

fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Those of `paths` that are programs and look like a build's products, relative to `root`. A script that git doesn't
/// ignore is a source that has yet to be added.
fn untracked_programs(root: &Path, paths: impl Iterator<Item = PathBuf>) -> Result<Vec<PathBuf>> {
    let programs = paths.filter(|path| path.symlink_metadata().is_ok_and(|it| files::is_program(path, &it)));
    let programs: Vec<PathBuf> = programs.filter_map(|path| Some(path.strip_prefix(root).ok()?.into())).collect();
    let (ignored, untracked) = (git::untracked(root, &programs, true)?, git::untracked(root, &programs, false)?);
    let is_product = |file: &PathBuf| ignored.contains(file) || files::is_compiled(&root.join(file));
    Ok(untracked.into_iter().filter(is_product).collect())
}

/// The folder that a `direct_url.json` names, unless the install is editable.
fn local_origin(file: &Path) -> Option<PathBuf> {
    let origin: serde_json::Value = serde_json::from_str(&files::small_text(file)?).ok()?;
    let url = origin["url"].as_str().filter(|_| origin["dir_info"]["editable"] != true)?;
    let mut parts = url.strip_prefix("file://")?.split('%');
    let mut path = parts.next()?.as_bytes().to_vec();
    for part in parts {
        path.push(u8::from_str_radix(part.get(..2)?, 16).ok()?);
        path.extend(part[2..].bytes());
    }
    Path::new(&String::from_utf8(path).ok()?).canonicalize().ok()
}
