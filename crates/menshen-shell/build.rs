//! Turns programs/*.toml into a sorted index, so that a call reads only the entries that it uses.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=programs");
    let mut index = BTreeMap::new();
    for file in fs::read_dir("programs")? {
        let path = file?.path();
        let mut document: toml::Table =
            fs::read_to_string(&path)?.parse().map_err(|error| format!("{}: {error}", path.display()))?;
        let Some(toml::Value::Table(programs)) = document.remove("programs") else { continue };
        for (name, mut entry) in programs {
            let table = entry.as_table_mut().ok_or_else(|| format!("{name} is not a table"))?;
            table.remove("examples");
            let aliases: Vec<String> =
                table.remove("aliases").map(|list| list.try_into()).transpose()?.unwrap_or_default();
            let parent = name.rsplit_once(' ').map_or_else(String::new, |(parent, _)| format!("{parent} "));
            let json = serde_json::to_string(&entry)?;
            for spelling in aliases.iter().map(|alias| format!("{parent}{alias}")).chain([name.clone()]) {
                if index.insert(spelling.clone(), (name.clone(), json.clone())).is_some() {
                    return Err(format!("`{spelling}` has two entries").into());
                }
            }
        }
    }
    // The names lie side by side, so that a search touches few pages of the binary.
    let (mut names, mut rows, mut bodies) = (String::new(), String::new(), String::new());
    for (spelling, (name, json)) in &index {
        write!(rows, "({}, {}),", names.len(), names.len() + spelling.len())?;
        names.push_str(spelling);
        writeln!(bodies, "({name:?}, {json:?}),")?;
    }
    let count = index.len();
    let code = format!(
        "const COUNT: usize = {count};\nconst NAMES: &str = {names:?};\n\
         static SPANS: [(u32, u32); COUNT] = [{rows}];\nstatic BODIES: [(&str, &str); COUNT] = [{bodies}];\n"
    );
    Ok(fs::write(format!("{}/table.rs", env::var("OUT_DIR")?), code)?)
}
