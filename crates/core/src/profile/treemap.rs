//! The program's code as a tree of tiles: by namespace and class, or for C by source file or a name's prefix.
//!
//! Only tiles large enough to see are returned. The rest of each group is one tile, which a further query opens.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bolt_web_profile::Count;
use serde::{Deserialize, Serialize};

use super::{Counted, Report, WorkspaceReport};
use crate::Hex;

/// A tile is drawn if it has this share of the picture, and a group is opened if it has that.
const SMALLEST_TILE: u64 = 10_000;
const SMALLEST_OPEN_GROUP: u64 = 100;
/// So that opening the rest makes progress, however small its tiles.
const FEWEST_TILES: usize = 400;
const DEEPEST_NESTING: usize = 3;

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct TreemapQuery {
    pub area: TileArea,
    /// The names of the groups to go into.
    pub path: Vec<String>,
    /// How many of the largest tiles there to leave out.
    pub skip: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum TileArea {
    Size,
    Instructions,
    Calls,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CodeTile {
    pub name: String,
    /// The name without its scopes, template arguments and parameters.
    pub label: String,
    /// Set for a function.
    pub address: Option<Hex>,
    /// Set for the rest of a group: the query's `skip` that opens it.
    pub skip: Option<usize>,
    /// Set for a whole module: its place among the reports.
    pub module: Option<usize>,
    pub area: u64,
    pub functions: usize,
    pub size: u64,
    pub calls: Counted,
    pub instructions: Counted,
    pub bytes_run: u64,
    pub bytes_not_run: u64,
    pub children: Vec<CodeTile>,
}

impl WorkspaceReport {
    /// A tile for each module, the largest first, with its groups and functions inside.
    pub fn treemap(&self, area: TileArea) -> CodeTile {
        let trees = Vec::from_iter(self.reports.iter().map(|report| report.tree(area)));
        let shown = |tree: &Tree<'_>| Vec::from_iter((0..tree.scopes.len()).filter(|&it| tree.area_of(&[it]) > 0));
        let whole = trees.iter().map(|tree| tree.area_of(&shown(tree))).fold(0, u64::saturating_add);
        let tile = |(module, tree): (usize, Tree<'_>)| {
            let members = shown(&tree);
            let mut tile = tree.tile(tree.report.module_name(), &members);
            if tile.area >= whole / SMALLEST_OPEN_GROUP {
                let tree = Tree { whole, ..tree };
                tile.children = tree.children(&tree.split(members, 0), 0, 0, 2);
            }
            CodeTile { module: Some(module), ..tile }
        };
        let mut children = Vec::from_iter(trees.into_iter().enumerate().map(tile).filter(|tile| tile.area > 0));
        children.sort_by_key(|tile| Reverse(tile.area));

        let total = |of: fn(&CodeTile) -> u64| children.iter().map(of).fold(0, u64::saturating_add);
        let counted = |of: fn(&CodeTile) -> Counted| {
            children.iter().map(of).map(|it| Count::new(it.value).exact_if(it.exact)).sum::<Count>().into()
        };
        CodeTile {
            area: whole,
            functions: children.iter().map(|tile| tile.functions).sum(),
            size: total(|tile| tile.size),
            calls: counted(|tile| tile.calls),
            instructions: counted(|tile| tile.instructions),
            bytes_run: total(|tile| tile.bytes_run),
            bytes_not_run: total(|tile| tile.bytes_not_run),
            children,
            ..self.reports[0].tree(area).tile("", &[])
        }
    }
}

impl Report {
    fn tree(&self, area: TileArea) -> Tree<'_> {
        let scopes = self.scopes.get_or_init(|| (0..self.totals.len()).map(|index| self.scopes_of(index)).collect());
        Tree { report: self, scopes, area, whole: 0 }
    }

    pub fn treemap(&self, query: &TreemapQuery) -> CodeTile {
        let mut tree = self.tree(query.area);
        let scopes = tree.scopes;
        let inside = |&index: &usize| scopes[index].starts_with(&query.path) && tree.area_of(&[index]) > 0;
        let groups = tree.split((0..scopes.len()).filter(inside).collect(), query.path.len());
        let shown = groups.get(query.skip..).unwrap_or_default();
        let members: Vec<usize> = shown.iter().flat_map(|(_, members)| members).copied().collect();
        tree.whole = tree.area_of(&members);
        let children = tree.children(shown, query.skip, query.path.len(), 1);
        CodeTile { children, ..tree.tile(query.path.last().map_or("", String::as_str), &members) }
    }

    fn scopes_of(&self, index: usize) -> Vec<String> {
        let name = self.name(index);
        let (scopes, _) = split_name(name);
        if !scopes.is_empty() {
            return scopes;
        }
        let address = self.profile.functions[index].address;
        if let Some(line) = self.program.dwarf.as_ref().and_then(|dwarf| dwarf.outer_frame(address)?.line) {
            return vec![super::file_name(line.file).to_owned()];
        }
        let prefix = name.trim_start_matches('_').split_once('_').map(|(prefix, _)| prefix);
        prefix.filter(|&prefix| prefix != "sub").map(|prefix| format!("{prefix}_*")).into_iter().collect()
    }
}

/// `["llvm", "Map"]` and `grow`, for `void llvm::Map<a::b>::grow(int)`.
fn split_name(name: &str) -> (Vec<String>, String) {
    let name = name.replace("(anonymous namespace)", "{anonymous}");
    let (mut scopes, mut scope, mut depth) = (Vec::new(), String::new(), 0u32);
    for character in name.trim_start_matches('<').chars() {
        match (character, depth) {
            ('(', 0) => break,
            _ if scope == "operator" => break,
            ('<', _) => depth += 1,
            ('>', _) => depth = depth.saturating_sub(1),
            (':', 0) if !scope.is_empty() => scopes.push(std::mem::take(&mut scope)),
            // Rust's `<Type as Trait>::method` goes under the type.
            (' ', 0) if name.starts_with('<') => {
                scopes.push(scope);
                return (scopes, name.rsplit("::").next().unwrap_or_default().to_owned());
            }
            // What came before was the return type.
            (' ', 0) => (scopes, scope) = Default::default(),
            (_, 0) if character != ':' => scope.push(character),
            _ => {}
        }
    }
    (scopes, scope)
}

/// A scope with its functions, or one function alone.
type Group<'a> = (Option<&'a str>, Vec<usize>);

struct Tree<'a> {
    report: &'a Report,
    scopes: &'a [Vec<String>],
    area: TileArea,
    /// The area of the whole picture.
    whole: u64,
}

impl<'a> Tree<'a> {
    fn area_of(&self, functions: &[usize]) -> u64 {
        let area = |&index: &usize| match self.area {
            TileArea::Size => self.report.profile.functions[index].size,
            TileArea::Instructions => self.report.totals[index].instructions.at_least(),
            TileArea::Calls => self.report.profile.functions[index].calls.at_least(),
        };
        functions.iter().map(area).fold(0, u64::saturating_add)
    }

    /// Groups functions by their scope at `depth`, the largest first.
    fn split(&self, functions: Vec<usize>, depth: usize) -> Vec<Group<'a>> {
        let (mut groups, mut scoped): (Vec<Group<'a>>, BTreeMap<&str, Vec<usize>>) = Default::default();
        for index in functions {
            match self.scopes[index].get(depth) {
                Some(scope) => scoped.entry(scope).or_default().push(index),
                None => groups.push((None, vec![index])),
            }
        }
        groups.extend(scoped.into_iter().map(|(scope, members)| ((members.len() > 1).then_some(scope), members)));
        groups.sort_by_cached_key(|(_, members)| Reverse(self.area_of(members)));
        groups
    }

    fn children(&self, groups: &[Group<'a>], skipped: usize, depth: usize, nesting: usize) -> Vec<CodeTile> {
        let large = groups.partition_point(|(_, members)| self.area_of(members) >= self.whole / SMALLEST_TILE);
        let count = if nesting == 1 { large.max(FEWEST_TILES) } else { large };
        let (shown, rest) = groups.split_at(if count + 1 >= groups.len() { groups.len() } else { count });
        let mut tiles: Vec<CodeTile> = shown.iter().map(|group| self.group_tile(group, depth, nesting)).collect();
        if !rest.is_empty() {
            let members: Vec<usize> = rest.iter().flat_map(|(_, members)| members).copied().collect();
            let name = format!("{} smaller functions", members.len());
            tiles.push(CodeTile { skip: Some(skipped + shown.len()), ..self.tile(&name, &members) });
        }
        tiles
    }

    fn group_tile(&self, (scope, members): &Group<'a>, depth: usize, nesting: usize) -> CodeTile {
        let Some(scope) = scope else {
            let address = Some(Hex(self.report.profile.functions[members[0]].address));
            let name = self.report.name(members[0]);
            return CodeTile { address, label: split_name(name).1, ..self.tile(name, members) };
        };
        let mut tile = self.tile(scope, members);
        if nesting < DEEPEST_NESTING && tile.area >= self.whole / SMALLEST_OPEN_GROUP {
            tile.children = self.children(&self.split(members.clone(), depth + 1), 0, depth + 1, nesting + 1);
        }
        tile
    }

    fn tile(&self, name: &str, members: &[usize]) -> CodeTile {
        let functions = || members.iter().map(|&index| &self.report.profile.functions[index]);
        let totals = || members.iter().map(|&index| &self.report.totals[index]);
        CodeTile {
            name: name.to_owned(),
            label: name.to_owned(),
            address: None,
            skip: None,
            module: None,
            area: self.area_of(members),
            functions: functions().filter(|function| function.parent.is_none()).count(),
            size: functions().map(|function| function.size).fold(0, u64::saturating_add),
            calls: functions().map(|function| function.calls).sum::<Count>().into(),
            instructions: totals().map(|totals| totals.instructions).sum::<Count>().into(),
            bytes_run: totals().map(|totals| totals.bytes_run).sum(),
            bytes_not_run: totals().map(|totals| totals.bytes_not_run).sum(),
            children: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn scopes_are_read_from_names() {
        for (name, scopes) in [
            ("main", ""),
            ("f(std::string)", ""),
            ("void llvm::Map<a::b>::grow(int)", "llvm Map"),
            ("std::vector<int> ns::make<int>()", "ns"),
            ("(anonymous namespace)::Pass::run()", "{anonymous} Pass"),
            ("ns::Point::operator<(ns::Point const&)", "ns Point"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc vec Vec"),
        ] {
            assert_eq!(super::split_name(name).0.join(" "), scopes, "{name}");
        }
    }
}
