//! One cloud's settings, from its profile, clouds.yaml, secure.yaml and region, lowest first.

use std::collections::BTreeSet;
use std::path::PathBuf;

use keystone_shared::yaml::Node;

use super::flags::{Flag, Flags};
use super::key::Key;
use super::layer::Layer;
use super::layer::{Origin, Value};
use super::search::{File, Finder, Location, Search, beside};
use super::section::{Section, commands_in_auth, entries, layer_of};
use crate::environment::Environment;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Cloud {
    pub name: String,
    pub file: PathBuf,
    pub location: Location,
    pub secure_file: Option<(PathBuf, Location)>,
    /// A secure.yaml that has this cloud, and may not apply to this clouds.yaml.
    pub ignored_secure_file: Option<PathBuf>,
    /// The commands that a file has under `auth`.
    pub misplaced_commands: Vec<(Key, PathBuf)>,
    /// The region that is asked for, else the cloud's own.
    pub(super) region: Option<Value>,
    pub settings: Layer,
    /// What clouds.yaml alone says, and so where its own secrets may go.
    pub(super) without_secure: Layer,
}

impl Cloud {
    /// Whether a value comes from a file that was only found in the working folder, or that such a
    /// file led to. Whoever wrote it must not get to run a program.
    pub fn is_from_working_folder(&self, origin: &Origin) -> bool {
        let Origin::File(path) = origin else {
            return false;
        };
        self.location == Location::WorkingFolder
            || self.secure_file == Some((path.clone(), Location::WorkingFolder))
    }
}

/// The cloud called `name`; without a name, the only one, if there is any.
pub fn load(
    name: Option<&str>,
    region: Option<&Value>,
    flags: &Flags,
    finder: &Finder,
) -> Result<Option<Cloud>> {
    let Some(clouds) = find_clouds(flags, finder)? else {
        return name.map_or(Ok(None), |name| Err(no_file(name, finder)));
    };
    let mut secure = find_secure(&clouds, flags, finder)?;
    let ignored = secure.take_if(|secure| {
        clouds.location == Location::WorkingFolder && secure.path.parent() != clouds.path.parent()
    });

    let files: Vec<&File> = [Some(&clouds), secure.as_ref()].into_iter().flatten().collect();
    let Some(name) = choose(name, &files)? else {
        return Ok(None);
    };
    let sections: Vec<Section> = (files.iter())
        .filter_map(|&file| Some((file, file.root.get("clouds")?.get(name)?)))
        .collect();
    let (settings, chosen_region) = merge(&sections, region, &clouds, finder)?;
    let without_secure = match secure {
        Some(_) => {
            let own = sections.iter().filter(|(file, _)| std::ptr::eq(*file, &clouds));
            merge(&own.copied().collect::<Vec<_>>(), region, &clouds, finder)?.0
        }
        None => settings.clone(),
    };
    let misplaced = |&section: &Section| -> Vec<_> {
        commands_in_auth(section).map(|key| (key, section.0.path.clone())).collect()
    };
    let has_cloud =
        |file: &File| file.root.get("clouds").is_some_and(|all| all.get(name).is_some());
    Ok(Some(Cloud {
        name: name.to_owned(),
        file: clouds.path.clone(),
        location: clouds.location,
        secure_file: secure.as_ref().map(|file| (file.path.clone(), file.location)),
        ignored_secure_file: ignored.filter(has_cloud).map(|file| file.path),
        misplaced_commands: sections.iter().flat_map(misplaced).collect(),
        region: chosen_region,
        settings,
        without_secure,
    }))
}

/// Whether the variables say which cloud to log in to.
pub fn names_cloud(environment: &Environment) -> bool {
    ["OS_CLOUD", "OS_AUTH_URL"].iter().any(|name| environment.raw(name).is_some())
}

/// The cloud of clouds.yaml that `OS_CLOUD` names.
pub fn in_variables(environment: &Environment) -> Result<Option<&str>> {
    let name = environment.text("OS_CLOUD")?.map(str::trim);
    Ok(name.filter(|name| !is_of_variables(name, &Flags::default(), environment)))
}

/// `openstack` offers the variables themselves as a cloud, called `envvars` by default. A cloud of
/// that name in a file comes first.
pub fn is_of_variables(name: &str, flags: &Flags, environment: &Environment) -> bool {
    let finder = || Finder::new(environment, Search::Everywhere);
    environment.raw("OS_AUTH_URL").is_some()
        && name == environment.raw("OS_CLOUD_NAME").unwrap_or("envvars".as_ref())
        && !may_exist(name, flags, &finder())
}

/// Whether clouds.yaml has a cloud of this name, or cannot be read to tell.
pub fn may_exist(name: &str, flags: &Flags, finder: &Finder) -> bool {
    let has_it = |file: File| file.root.get("clouds").is_some_and(|all| all.get(name).is_some());
    find_clouds(flags, finder).map_or(true, |file| file.is_some_and(has_it))
}

/// Whether a stanza's flags name a cloud, or a file of clouds, that this machine does not have.
pub fn lacks_cloud(flags: &Flags, environment: &Environment) -> bool {
    let finder = Finder::new(environment, Search::NotInWorkingFolder);
    flags.path(Flag::CloudsFile).is_some_and(|path| !environment.absolute(path).exists())
        || flags.text(Flag::Cloud).is_some_and(|name| !may_exist(name, flags, &finder))
}

fn find_clouds(flags: &Flags, finder: &Finder) -> Result<Option<File>> {
    match finder.named(flags.path(Flag::CloudsFile), "OS_CLIENT_CONFIG_FILE")? {
        None => finder.anywhere("clouds"),
        named => Ok(named),
    }
}

fn no_file(name: &str, finder: &Finder) -> Error {
    let folders: Vec<_> = finder.folders.iter().map(|f| f.display().to_string()).collect();
    Error::usage(format!("there is no clouds.yaml to look up the cloud {name:?} in")).with_hint(
        format!(
            "put it in one of {}, or name it with --clouds-file; under kubectl, one in the working \
         folder is not read",
            folders.join(", ")
        ),
    )
}

fn find_secure(clouds: &File, flags: &Flags, finder: &Finder) -> Result<Option<File>> {
    let mut found = finder.named(flags.path(Flag::SecureFile), "OS_CLIENT_SECURE_FILE")?;
    if found.is_none() && clouds.location == Location::Named {
        found = beside(clouds, "secure")?;
    }
    found.map_or_else(|| finder.anywhere("secure"), |file| Ok(Some(file)))
}

fn choose<'a>(name: Option<&'a str>, files: &[&'a File]) -> Result<Option<&'a str>> {
    let mut known = BTreeSet::new();
    for file in files {
        let mut top = entries(file, &file.root, "the file")?;
        if let Some((_, clouds)) = top.rfind(|(name, _)| *name == "clouds") {
            known.extend(entries(file, clouds, "`clouds`")?.map(|(name, _)| name));
        }
    }
    let path = files[0].path.display();
    let listed = || known.iter().copied().collect::<Vec<_>>().join(", ");
    let message = match name {
        Some(name) if known.contains(name) => return Ok(Some(name)),
        None if known.len() <= 1 => return Ok(known.first().copied()),
        Some(name) if known.is_empty() => {
            return Err(Error::usage(format!("{path} has no cloud {name:?}, nor any other"))
                .with_hint("each cloud's name goes, indented, under a line `clouds:`"));
        }
        Some(name) => format!("{path} has no cloud {name:?}; it has: {}", listed()),
        None => format!("OS_CLOUD is not set, and {path} has several clouds: {}", listed()),
    };
    Err(Error::usage(message).with_hint("choose one with --os-cloud or OS_CLOUD"))
}

/// The settings, and the region.
fn merge(
    sections: &[Section],
    region: Option<&Value>,
    clouds: &File,
    finder: &Finder,
) -> Result<(Layer, Option<Value>)> {
    let profile = last(sections, "profile").or_else(|| last(sections, "cloud"));
    let public = match profile {
        Some(_) => beside(clouds, "clouds-public")?
            .map_or_else(|| finder.in_usual_folders("clouds-public"), |file| Ok(Some(file)))?,
        None => None,
    };
    let base = public.as_ref().zip(profile).and_then(|(public, (_, name))| {
        Some((public, public.root.get("public-clouds")?.get(name.text()?)?))
    });
    let sections: Vec<Section> = base.into_iter().chain(sections.iter().copied()).collect();

    let mut layer = Layer::default();
    for &section in &sections {
        layer.overlay(layer_of(section)?);
    }
    let region = apply_region(&mut layer, last(&sections, "regions"), region)?;
    if let Some((file, name)) = profile.filter(|_| !layer.has(Key::AuthUrl) && base.is_none()) {
        let problem =
            format!("no clouds-public.yaml has the profile {:?}", name.text().unwrap_or(""));
        return Err(file.invalid(name, problem).with_hint(
            "vendors' profiles are not built in: add the cloud's auth_url under `auth`",
        ));
    }
    Ok((layer, region))
}

fn last<'a>(sections: &[Section<'a>], key: &str) -> Option<Section<'a>> {
    let value = |&(file, node): &Section<'a>| Some((file, node.given(key)?));
    sections.iter().rev().find_map(value)
}

/// A region matters only where it has `values` or is part of the auth URL.
fn apply_region(
    layer: &mut Layer,
    regions: Option<Section>,
    wanted: Option<&Value>,
) -> Result<Option<Value>> {
    const PLACEHOLDER: &str = "{region_name}";
    fn name(region: &Node) -> Option<&str> {
        region.text().or_else(|| region.get("name")?.text())
    }
    let mut region = wanted.or(layer.get(Key::RegionName)).cloned();
    let mut matters = false;
    if let Some((file, list)) = regions {
        let items = list.as_list().ok_or_else(|| file.invalid(list, "`regions` must be a list"))?;
        let first = items.first().and_then(name);
        region = region.or(first.map(|name| Value::new(name, Origin::File(file.path.clone()))));
        matters = items.iter().any(|item| item.get("values").is_some());
        if let Some(region) = region.as_ref().filter(|_| matters) {
            let item = items.iter().find(|item| name(item) == Some(region.text()));
            let item = item.ok_or_else(|| {
                let known = items.iter().filter_map(name).collect::<Vec<_>>().join(", ");
                let problem =
                    format!("the cloud has no region {:?}; it has: {known}", region.text());
                region.invalid(Key::RegionName, problem)
            })?;
            if let Some(values) = item.get("values") {
                layer.overlay(layer_of((file, values))?);
            }
        }
    }
    if let Some(url) = layer.get(Key::AuthUrl).filter(|url| url.text().contains(PLACEHOLDER)) {
        let missing = || url.invalid(Key::AuthUrl, "it needs a region_name (OS_REGION_NAME)");
        let text = url.text().replace(PLACEHOLDER, region.as_ref().ok_or_else(missing)?.text());
        layer.set(Key::AuthUrl, Value::new(&text, url.origin.clone()));
        matters = true;
    }
    layer.remove(Key::RegionName);
    if let Some(region) = region.clone().filter(|_| matters) {
        layer.set(Key::RegionName, region);
    }
    Ok(region)
}
