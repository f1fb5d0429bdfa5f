//! The filter of a program that walks folders, from its traits and its include and exclude arguments.

use menshen_policy::files::{Filter, Links, NameRule};
use menshen_policy::program::{Role, Trait};
use menshen_policy::wildcard::{Case, expand_braces, has_wildcards, name_matches};

use super::arguments::Reading;
use crate::marks;

/// Ripgrep's commonest file types. Any other may take any name.
const FILE_TYPES: [(&str, &str); 16] = [
    ("c", "*.{c,h,H,c.in,h.in,cats}"),
    ("cpp", "*.{C,H,h,cc,hh,cpp,hpp,cxx,hxx,inl,in}"),
    ("css", "*.{css,scss}"),
    ("go", "*.go"),
    ("html", "*.{htm,html,ejs}"),
    ("java", "*.{java,jsp,jspx,properties}"),
    ("js", "*.{js,jsx,cjs,mjs,vue}"),
    ("json", "{*.json,*.sarif,composer.lock}"),
    ("markdown", "*.{md,markdown,mdown,mdwn,mkd,mkdn,mdx}"),
    ("md", "*.{md,markdown,mdown,mdwn,mkd,mkdn,mdx}"),
    ("py", "*.{py,pyi}"),
    ("python", "*.{py,pyi}"),
    ("rust", "*.rs"),
    ("ts", "*.{ts,tsx,cts,mts}"),
    ("typescript", "*.{ts,tsx,cts,mts}"),
    ("yaml", "*.{yaml,yml}"),
];

/// `None` if the program does not walk.
pub fn filter_of(reading: &Reading) -> Option<Filter> {
    if !reading.has(Trait::Recursive) {
        return None;
    }
    let mut filter = Filter {
        skip_hidden: reading.has(Trait::SkipHidden),
        skip_ignored: reading.has(Trait::SkipIgnored),
        keeps_tracked: reading.has(Trait::Pathspecs),
        enters_git: reading.has(Trait::EntersGit),
        links: if reading.has(Trait::Follow) { Links::Followed } else { Links::Skipped },
        ..Filter::default()
    };
    for given in &reading.given {
        let text = given.arg.text.as_str();
        let is_name = marks::is_known(text) && !text.contains('/');
        match given.role {
            Role::Include => {
                // As in grep, a first rule that includes leaves the other names out.
                filter.only_included |= filter.names.is_empty();
                filter.names.push(NameRule::Narrow(if is_name { text } else { "*" }.to_owned()));
            }
            // A rule that cannot be read excludes nothing, but it is still the first.
            Role::Exclude => filter.names.push(NameRule::Exclude(if is_name { text } else { "" }.to_owned())),
            Role::ExcludeDir if marks::is_known(text) && !text.trim_end_matches('/').contains('/') => {
                filter.skipped_folders.push(format!("**/{}", text.trim_end_matches('/')));
            }
            Role::Depth => filter.max_depth = text.parse().ok(),
            _ => {}
        }
    }
    // Globs overrule types, wherever they stand.
    reading.in_role(Role::FileType).for_each(|name| add_file_type(&mut filter, &name.text));
    reading.in_role(Role::Glob).for_each(|glob| add_glob(&mut filter, &glob.text));
    Some(filter)
}

/// A type takes hidden files too, but not ignored ones.
pub fn add_file_type(filter: &mut Filter, name: &str) {
    let glob = FILE_TYPES.iter().find(|(known, _)| *known == name).map_or("*", |(_, glob)| glob);
    (filter.only_included, filter.skip_hidden) = (true, false);
    filter.names.extend(expand_braces(glob, 256).into_iter().flatten().map(NameRule::Narrow));
}

/// Adds a glob as ripgrep reads it: `!` excludes, and one that includes takes even hidden and ignored files.
pub fn add_glob(filter: &mut Filter, glob: &str) {
    let choices = expand_braces(glob.trim_start_matches('!'), 256).filter(|_| marks::is_known(glob));
    if glob.starts_with('!') {
        for choice in choices.iter().flatten().filter(|_| !glob.starts_with("!!")) {
            let name = choice.trim_start_matches("**/");
            let folder = name.trim_end_matches("/**").trim_end_matches("/*").trim_end_matches('/');
            if !name.contains('/') {
                filter.names.push(NameRule::Exclude(name.to_owned()));
            }
            // Without `**/`, a pattern with a slash inside starts from the working folder, which may not be the root.
            if !folder.contains('/')
                && (choice.starts_with("**/") || !name.trim_end_matches('/').contains('/'))
            {
                filter.skipped_folders.push(format!("**/{folder}"));
            }
        }
        return;
    }
    let choices = choices.unwrap_or_else(|| vec!["*".to_owned()]);
    // The folders hold only while every glob names one.
    let has_others = filter.only_included && filter.required_folders.is_empty();
    let folder_of = |choice: &String| {
        let (folders, _) = choice.trim_end_matches('/').rsplit_once('/')?;
        folders
            .split('/')
            .find(|name| !matches!(*name, "" | "." | "..") && !has_wildcards(name))
            .map(str::to_owned)
    };
    match choices.iter().map(folder_of).collect::<Option<Vec<_>>>().filter(|_| !has_others) {
        Some(folders) => filter.required_folders.extend(folders),
        None => filter.required_folders.clear(),
    }
    filter.only_included = true;
    for choice in choices {
        let name = choice.trim_end_matches('/').rsplit('/').next().unwrap_or("*");
        filter
            .skipped_folders
            .retain(|skipped| !name_matches(name, skipped.trim_start_matches("**/"), Case::Any));
        filter.names.push(NameRule::Include(name.to_owned()));
    }
}
