//! Parses a library crate, and works out which module defines each name that it mentions.
//!
//! Code under `#[cfg(test)]` is left out. Comments and string literals hold no paths, so a link in
//! the documentation is not a dependency.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::{
    Attribute, Item, ItemImpl, ItemMod, ItemUse, Type, UseTree, parse_quote,
    visit::{self, Visit},
};

/// The segments of a path. A module's path starts below the crate root, whose own is empty.
pub(crate) type Path = Vec<String>;

/// Gives the text of a file, if there is one by that name.
type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) struct Crate {
    modules: BTreeMap<Path, Module>,
}

/// In `file`, the module `from` mentions something that the module `to` defines.
pub(crate) struct Dependency<'a> {
    pub(crate) from: &'a [String],
    pub(crate) to: Path,
    pub(crate) file: &'a str,
    pub(crate) mention: String,
}

impl Crate {
    /// Follows the `mod` declarations from `lib.rs` in the folder `src`.
    pub(crate) fn parse(src: &str, read: Read) -> Self {
        let mut parsed = Self { modules: BTreeMap::new() };
        let (file, items) = parse_first(&[format!("{src}/lib.rs")], read);
        parsed.add(Path::new(), src, &file, &items, read);
        parsed
    }

    pub(crate) fn top_level_modules(&self) -> impl Iterator<Item = &str> {
        self.modules.keys().filter(|path| path.len() == 1).map(|path| path[0].as_str())
    }

    pub(crate) fn dependencies(&self) -> impl Iterator<Item = Dependency<'_>> {
        self.modules.iter().flat_map(move |(from, module)| {
            module.mentions.iter().map(move |path| Dependency {
                from,
                to: self.resolve(from, path, &mut BTreeSet::new()),
                file: &module.file,
                mention: path.join("::"),
            })
        })
    }

    /// The file of each `impl` block of this type that implements no trait.
    pub(crate) fn inherent_impls(&self, type_name: &str) -> Vec<&str> {
        let files = self.modules.values().flat_map(|module| {
            module.inherent_impls.iter().filter(|name| *name == type_name).map(|_| &*module.file)
        });
        files.collect()
    }

    fn add(&mut self, path: Path, folder: &str, file: &str, items: &[Item], read: Read) {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            match item {
                Item::Mod(ItemMod { attrs, .. }) if is_test_only(attrs) => {}
                Item::Mod(ItemMod { ident, content, .. }) => {
                    let folder = format!("{folder}/{ident}");
                    let (file, items) = match content {
                        Some((_, items)) => (file.to_owned(), items.clone()),
                        None => {
                            parse_first(&[format!("{folder}.rs"), format!("{folder}/mod.rs")], read)
                        }
                    };
                    self.add(join(&path, &[ident.to_string()]), &folder, &file, &items, read);
                }
                _ => module.visit_item(item),
            }
        }
        self.modules.insert(path, module);
    }

    /// The module that defines what `path` names when it is written in the module `at`.
    ///
    /// A name that leads nowhere else, such as another crate's or a local variable's, stays with
    /// the module that was reached. `seen` ends the search where imports refer to each other, as
    /// `use anyhow::anyhow` does to itself.
    fn resolve(&self, at: &[String], path: &[String], seen: &mut BTreeSet<Path>) -> Path {
        let Some((name, rest)) = path.split_first() else { return at.to_vec() };
        let named = join(at, &path[..1]);
        let module = &self.modules[at];
        match name.as_str() {
            "crate" => self.resolve(&[], rest, seen),
            "self" => self.resolve(at, rest, seen),
            "super" => self.resolve(&at[..at.len().saturating_sub(1)], rest, seen),
            // A function or a variable may be named like a module, but nothing follows it.
            _ if !rest.is_empty() && self.modules.contains_key(&named) => {
                self.resolve(&named, rest, seen)
            }
            _ if module.items.contains(name) || !seen.insert(named) => at.to_vec(),
            _ if let Some(import) = module.imports.get(name) => {
                self.resolve(at, &join(import, rest), seen)
            }
            _ => (module.globs.iter())
                .map(|glob| self.resolve(at, &join(glob, path), seen))
                .find(|found| path.iter().any(|name| self.modules[found].items.contains(name)))
                .unwrap_or_else(|| at.to_vec()),
        }
    }
}

/// What one module says, without its children.
#[derive(Default)]
struct Module {
    file: String,
    /// The names that it defines.
    items: BTreeSet<String>,
    /// The names that it imports. Private imports count too, since children can reach them.
    imports: BTreeMap<String, Path>,
    globs: Vec<Path>,
    mentions: BTreeSet<Path>,
    inherent_impls: Vec<String>,
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let (ident, alias) = match tree {
            UseTree::Path(path) => {
                return self.import(&join(prefix, &[path.ident.to_string()]), &path.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(prefix, tree));
            }
            UseTree::Glob(_) => {
                self.mentions.insert(join(prefix, &["*".to_owned()]));
                return self.globs.push(prefix.to_vec());
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path =
            if ident == "self" { prefix.to_vec() } else { join(prefix, &[ident.to_string()]) };
        self.imports
            .extend(alias.or_else(|| path.last().cloned()).map(|name| (name, path.clone())));
        self.mentions.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attrs, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Impl(ItemImpl { attrs, .. }) | Item::Use(ItemUse { attrs, .. }) => (attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !is_test_only(attrs) {
            self.items.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.import(&[], &item.tree);
    }

    fn visit_item_impl(&mut self, item: &ItemImpl) {
        if let (None, Type::Path(ty)) = (&item.trait_, &*item.self_ty) {
            self.inherent_impls.extend(ty.path.segments.last().map(|last| last.ident.to_string()));
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// syn does not parse the arguments of macros and attributes, so paths are picked out of their
    /// tokens.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let tokens: Vec<_> = tokens.clone().into_iter().collect();
        let mut path = Path::new();
        for (index, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                TokenTree::Ident(ident) => {
                    path.push(ident.to_string());
                    if !continues_path(&tokens[index + 1..]) {
                        self.mentions.insert(std::mem::take(&mut path));
                    }
                }
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
    }
}

/// Whether these tokens start with `::name`.
fn continues_path(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(first), TokenTree::Punct(second), TokenTree::Ident(_), ..]
        if (first.as_char(), first.spacing(), second.as_char()) == (':', Spacing::Joint, ':'))
}

fn is_test_only(attrs: &[Attribute]) -> bool {
    attrs.contains(&parse_quote!(#[cfg(test)]))
}

/// The name and the items of the first of these files that exists.
fn parse_first(files: &[String], read: Read) -> (String, Vec<Item>) {
    let found = files.iter().find_map(|file| Some((file, read(file)?)));
    let (file, text) = found.unwrap_or_else(|| panic!("cannot read {}", files.join(" or ")));
    let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
    (file.clone(), syntax.items)
}

fn join(head: &[String], tail: &[String]) -> Path {
    [head, tail].concat()
}
