//! Checks documents and joins them into one policy: the base, the main document over it, and a workspace's.

use std::collections::{BTreeMap, BTreeSet};

use super::grantee::compile_roles;
use super::{CODING, Holdings, Policy, Tool, Work};
use crate::condition::{Condition, Scope};
use crate::document::{Document, Grantee, Problem};
use crate::rule::Rule;
use crate::{Decision, Permission, PolicyError, Source};

/// How far a document's word counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The user's or the deployment's.
    Main,
    /// A workspace's, which may add anything but replaces nothing.
    Trusted,
    /// A workspace's, which may only restrict.
    Untrusted,
}

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub source: Source<'a>,
    pub document: &'a Document,
    pub standing: Standing,
}

/// For each name, the table that counts and the layer that it is from.
type Merged<'a, T> = BTreeMap<&'a str, (&'a T, &'a Layer<'a>)>;

impl Policy {
    /// The main document comes first.
    pub fn compile(layers: &[Layer]) -> Result<Self, PolicyError> {
        layers.iter().try_for_each(|layer| {
            check_header(layer.document).map_err(|problem| problem.locate(&layer.source))
        })?;
        let extends = layers.first().is_some_and(|main| main.document.extends.is_some());
        let coding = Document::parse(&CODING)?;
        let base = extends.then_some(Layer { source: CODING, document: &coding, standing: Standing::Main });
        let layers: Vec<_> = base.into_iter().chain(layers.iter().copied()).collect();

        let mut compiler =
            Compiler { layers: &layers, policy: Self::default(), permissions: BTreeSet::new() };
        let built_in = coding
            .tools
            .iter()
            .filter_map(|(name, tool)| Some((name.clone(), Tool::compile(tool).ok()?.work)));
        compiler.policy.built_in_work.extend(built_in);
        compiler.add_tools()?;
        compiler.add_grantees()?;
        compiler.add_settings()?;
        compiler.add_requirements()?;
        compiler.add_rules()?;
        compiler.drop_untrusted_tools();
        Ok(compiler.policy)
    }
}

fn check_header(document: &Document) -> Result<(), Problem> {
    match (document.version, document.extends.as_deref()) {
        (Some(version), _) if version != 1 => {
            Err(Problem::new(format!("this Menshen reads version 1, not {version}"))
                .help("upgrade Menshen")
                .under(&["version"]))
        }
        (_, Some(base)) if base != "coding" => {
            Err(Problem::unknown("base policy", base, ["coding"]).under(&["extends"]))
        }
        _ => Ok(()),
    }
}

fn at<'a>(layer: &'a Layer, keys: &'a [&'a str]) -> impl FnOnce(Problem) -> PolicyError + 'a {
    |problem| problem.under(keys).locate(&layer.source)
}

struct Compiler<'a> {
    layers: &'a [Layer<'a>],
    policy: Policy,
    permissions: BTreeSet<Permission>,
}

impl<'a> Compiler<'a> {
    fn merge<T>(
        &mut self,
        noun: &str,
        table: impl Fn(&'a Document) -> &'a BTreeMap<String, T>,
    ) -> Merged<'a, T> {
        let mut merged = Merged::new();
        for layer in self.layers {
            for (name, item) in table(layer.document) {
                if layer.standing == Standing::Main || !merged.contains_key(name.as_str()) {
                    merged.insert(name, (item, layer));
                } else {
                    self.note(format!(
                        "The {noun} `{name}` is ignored: a workspace's policy replaces nothing."
                    ));
                }
            }
        }
        merged
    }

    fn note(&mut self, note: String) {
        if !self.policy.notes.contains(&note) {
            self.policy.notes.push(note);
        }
    }

    fn note_untrusted(&mut self, what: &str) {
        self.policy.awaits_trust = true;
        self.note(format!("The workspace's {what} count only after `menshen trust`."));
    }

    fn add_tools(&mut self) -> Result<(), PolicyError> {
        self.permissions.extend(Permission::BUILT_IN.iter().cloned());
        for (name, (written, layer)) in self.merge("tool", |document| &document.tools) {
            let tool = Tool::compile(written).map_err(at(layer, &["tools", name]))?;
            if let Work::Needs { permission, .. } = &tool.work {
                self.permissions.insert(permission.clone());
            }
            self.policy.tools.insert(name.to_owned(), tool);
        }
        // A base's roles may still name the permission of a tool that was replaced.
        let replaced = self.layers.iter().flat_map(|layer| layer.document.tools.values());
        self.permissions.extend(replaced.filter_map(|tool| Permission::parse(tool.needs.as_ref()?)));
        Ok(())
    }

    fn drop_untrusted_tools(&mut self) {
        for (name, (_, layer)) in self.merge("tool", |document| &document.tools) {
            if layer.standing == Standing::Untrusted {
                self.policy.tools.remove(name);
                self.note_untrusted("tools");
            }
        }
    }

    fn check_permission(&self, pattern: &str) -> Result<(), Problem> {
        let is_known =
            Permission::parse(pattern).is_some_and(|permission| self.permissions.contains(&permission));
        if is_known || self.permissions.iter().any(|known| known.matches(pattern)) {
            return Ok(());
        }
        Err(Problem::unknown("permission", pattern, self.permissions.iter().map(Permission::as_str)))
    }

    fn add_grantees(&mut self) -> Result<(), PolicyError> {
        let roles = self.merge("role", |document| &document.roles);
        let agents = self.merge("agent", |document| &document.agents);
        for (table, grantees) in [("roles", &roles), ("agents", &agents)] {
            for (name, (written, layer)) in grantees {
                self.check_grantee(written, &roles).map_err(at(layer, &[table, name]))?;
            }
        }
        let written = roles.iter().map(|(name, (role, _))| (*name, *role)).collect();
        self.policy.roles = compile_roles(&written).map_err(|(name, problem)| {
            let source = roles.get(name.as_str()).map_or(CODING, |(_, layer)| layer.source);
            problem.under(&["roles", &name]).locate(&source)
        })?;
        for (name, (written, _)) in agents {
            self.policy.agents.insert(name.to_owned(), Holdings::compile(written, &self.policy.roles));
        }
        // Someone may have been given a role of that name, which the workspace must not fill.
        for (name, _) in roles.iter().filter(|(_, (_, layer))| layer.standing == Standing::Untrusted) {
            self.policy.roles.insert((*name).to_owned(), Holdings::default());
            self.note_untrusted("roles");
        }
        Ok(())
    }

    fn check_grantee(&self, written: &Grantee, roles: &Merged<Grantee>) -> Result<(), Problem> {
        if let Some(unknown) = written.inherits.0.iter().find(|role| !roles.contains_key(role.as_str())) {
            return Err(Problem::unknown("role", unknown, roles.keys().copied()).under(&["inherits"]));
        }
        written
            .can
            .0
            .iter()
            .try_for_each(|pattern| self.check_permission(pattern))
            .map_err(|problem| problem.under(&["can"]))
    }

    fn add_settings(&mut self) -> Result<(), PolicyError> {
        for (name, (value, _)) in self.merge("label", |document| &document.labels) {
            self.policy.labels.insert(name.to_owned(), value.clone());
        }
        for layer in self.layers {
            let Layer { document, standing, .. } = layer;
            for (pattern, risk) in &document.risks {
                self.check_permission(pattern).map_err(at(layer, &["risks"]))?;
                let policy = &mut self.policy;
                let risks =
                    if *standing == Standing::Main { &mut policy.risks } else { &mut policy.risk_floors };
                // `*` sorts before letters, so a whole name overrides its area's pattern.
                risks.extend(
                    self.permissions
                        .iter()
                        .filter(|known| known.matches(pattern))
                        .map(|known| (known.clone(), *risk)),
                );
            }
            self.policy.secrets.extend(document.secrets.clone());
            match standing {
                Standing::Main => self.policy.programs.extend(document.programs.clone()),
                Standing::Trusted => self.policy.added_programs.extend(document.programs.clone()),
                Standing::Untrusted => {
                    if !document.programs.is_empty() || !document.workspace.folders.0.is_empty() {
                        self.note_untrusted("programs and folders");
                    }
                    continue;
                }
            }
            self.policy.folders.extend(document.workspace.folders.0.iter().cloned());
        }
        Ok(())
    }

    /// Checks a condition against the arguments of the tools whose calls it may meet.
    fn condition<'t>(
        &self,
        source: &str,
        tools: impl Iterator<Item = Option<&'t Tool>>,
    ) -> Result<Condition, Problem> {
        let declared = tools.map(|tool| tool?.args.as_ref()).collect::<Option<Vec<_>>>();
        let args = declared.map(|declared| {
            let mut args = BTreeMap::new();
            for (name, schema) in declared.into_iter().flatten() {
                let known = args.entry(name.as_str()).or_insert(schema.only_type());
                *known = known.filter(|known| Some(*known) == schema.only_type());
            }
            args
        });
        let roles: Vec<_> = self.policy.role_names().collect();
        Condition::checked(
            source,
            &Scope {
                args,
                tools: &self.policy.tool_names().collect::<Vec<_>>(),
                labels: &self.policy.labels,
                roles: &roles,
            },
        )
    }

    fn add_requirements(&mut self) -> Result<(), PolicyError> {
        for (name, (written, layer)) in self.merge("tool", |document| &document.tools) {
            for (label, source) in &written.require {
                let condition = self.condition(source, std::iter::once(self.policy.tool(name)));
                let condition = condition.map_err(at(layer, &["tools", name, "require", label]))?;
                if let Some(tool) = self.policy.tools.get_mut(name) {
                    tool.requirements.push((label.clone(), condition));
                }
            }
        }
        Ok(())
    }

    fn add_rules(&mut self) -> Result<(), PolicyError> {
        // A workspace's rule stands beside a rule of the same name.
        let mut rules = BTreeMap::new();
        for layer in self.layers {
            let is_added = layer.standing != Standing::Main;
            rules.extend(layer.document.rules.iter().map(|(name, rule)| ((name, is_added), (rule, layer))));
        }
        for ((name, _), (written, layer)) in rules {
            let rule = self.rule(name, written).map_err(at(layer, &["rules", name]))?;
            if layer.standing == Standing::Untrusted && rule.decision == Decision::Allow {
                self.note_untrusted("allow rules");
            } else {
                self.policy.watched.extend(rule.watched_names().flat_map(|name| [name, "/"]));
                self.policy.rules.add(rule);
            }
        }
        Ok(())
    }

    fn rule(&self, name: &str, written: &crate::document::Rule) -> Result<Rule, Problem> {
        let mut rule = Rule::compile(name, written)?;
        let checked = rule.permissions.iter().try_for_each(|pattern| self.check_permission(pattern));
        checked.map_err(|problem| problem.under(&[rule.decision.as_str()]))?;
        if let Some(source) = &written.when {
            let tools = self
                .policy
                .tools
                .values()
                .filter(|tool| rule.permissions.iter().any(|pattern| tool.may_need(pattern)));
            let undeclared = rule.covers(&Permission::TOOL_CALL).then_some(None);
            let condition = self.condition(source, tools.map(Some).chain(undeclared));
            rule.when = Some(condition.map_err(|problem| problem.under(&["when"]))?);
        }
        Ok(rule)
    }
}
