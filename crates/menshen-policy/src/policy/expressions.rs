//! The part of compiling that checks CEL against the tools whose calls it may meet: bound arguments, requirements,
//! rules and limits.

use std::collections::{BTreeMap, BTreeSet};

use super::compile::{Compiler, Standing, at};
use super::{Tool, Work};
use crate::condition::{Condition, Scope};
use crate::document::{self, Problem};
use crate::limit::Limit;
use crate::rule::Rule;
use crate::wildcard::{Case, has_wildcards, name_matches};
use crate::{Decision, Permission, PolicyError};

type Named<'t> = (&'t String, &'t Tool);

/// The tools that have each permission as their one effect. Those with `effects` are under `None`.
type Needing = BTreeMap<Option<Permission>, Vec<String>>;

impl Compiler<'_> {
    /// With `is_open`, tools that the policy does not list may come too.
    fn scope<'t>(&'t self, tools: &[Named<'t>], is_open: bool) -> Scope<'t> {
        let mut args = BTreeMap::new();
        let mut facts = BTreeMap::new();
        for (_, tool) in tools {
            let declared = tool.args.iter().flatten().map(|(name, schema)| (name, schema.only_type()));
            for (name, kind) in declared.chain(tool.bound.iter().map(|(name, _)| (name, None))) {
                let known = args.entry(name.as_str()).or_insert(kind);
                *known = known.filter(|known| Some(*known) == kind);
            }
            for fact in &tool.facts {
                let columns = fact.backend.columns().filter(|_| !fact.is_list);
                let known = facts.entry(fact.name.as_str()).or_insert(Some(BTreeSet::new()));
                *known =
                    known.take().zip(columns).map(|(known, more)| known.into_iter().chain(more).collect());
            }
        }
        let is_open = is_open || tools.iter().any(|(_, tool)| tool.is_open());
        let of_user = tools
            .iter()
            .flat_map(|(_, tool)| &tool.bound)
            .filter(|(_, value)| value.reads.user)
            .map(|(name, _)| name.as_str());
        Scope { args: (!is_open).then_some(args), of_user: of_user.collect(), facts, policy: &self.policy }
    }

    /// Checks an expression that many tools may meet. One that lacks a fact would have every call refused.
    fn shared(&self, source: &str, kind: &str, tools: &[Named], is_open: bool) -> Result<Condition, Problem> {
        let condition = Condition::checked(source, kind, &self.scope(tools, is_open))?;
        for fact in condition.reads.facts.iter().filter(|_| !condition.reads.tool) {
            if let Some((name, _)) =
                tools.iter().find(|(_, tool)| !tool.facts.iter().any(|own| own.name == *fact))
            {
                return Err(Problem::new(format!(
                    "this also applies to `{name}`, which has no fact `{fact}`"
                ))
                .help("name the tools that it is for, or give that tool the fact"));
            }
        }
        Ok(condition)
    }

    pub(super) fn add_tool_expressions(&mut self) -> Result<(), PolicyError> {
        for (name, (written, layer)) in self.merge("tool", |document| &document.tools) {
            let checked = |key, sources: &BTreeMap<String, String>, kind, scope: &Scope| {
                let check = |(label, source): (&String, &String)| {
                    let condition = Condition::checked(source, kind, scope);
                    Ok((label.clone(), condition.map_err(at(layer, &["tools", name, key, label]))?))
                };
                sources.iter().map(check).collect::<Result<Vec<_>, PolicyError>>()
            };
            // What is bound comes from who calls, so it sees neither arguments nor facts.
            let bound = checked("bind", &written.bind, "", &self.scope(&[], false))?;
            self.policy.tools.entry(name.to_owned()).and_modify(|tool| tool.bound = bound);
            let own: Vec<_> = self.policy.tools.get_key_value(name).into_iter().collect();
            let mut required = checked("require", &written.require, "boolean", &self.scope(&own, false))?;
            // Ownership is settled before any other fact counts, so that no answer tells of another's row.
            required.sort_by_key(|(_, condition)| (!condition.reads.facts.is_empty(), !condition.reads.user));
            self.policy.tools.entry(name.to_owned()).and_modify(|tool| tool.requirements = required);
        }
        Ok(())
    }

    pub(super) fn add_rules(&mut self) -> Result<(), PolicyError> {
        let mut needing = Needing::new();
        for (name, tool) in &self.policy.tools {
            let permission =
                if let Work::Needs { permission, .. } = &tool.work { Some(permission) } else { None };
            needing.entry(permission.cloned()).or_default().push(name.clone());
            if tool.further_work.is_some() {
                needing.entry(None).or_default().push(name.clone());
            }
        }
        for (name, written, layer) in self.side_by_side(|document| &document.rules) {
            let rule = self.rule(name, written, &needing).map_err(at(layer, &["rules", name]))?;
            if layer.standing == Standing::Untrusted && rule.decision == Decision::Allow {
                self.note_untrusted("allow rules");
            } else {
                self.policy.watched.extend(rule.watched_names().flat_map(|name| [name, "/"]));
                self.policy.rules.add(rule);
            }
        }
        Ok(())
    }

    fn rule(&self, name: &str, written: &document::Rule, needing: &Needing) -> Result<Rule, Problem> {
        let mut rule = Rule::compile(name, written)?;
        self.check_permissions(&rule.permissions)
            .map_err(|problem| problem.under(&[rule.decision.as_str()]))?;
        self.check_roles(&rule.approvers).map_err(|problem| problem.under(&["approvers"]))?;
        let Some(source) = &written.when else { return Ok(rule) };

        let is_of_built_in = Permission::BUILT_IN.iter().any(|known| rule.covers(known));
        let tool = |name: &str| self.policy.tools.get_key_value(name);
        let named =
            rule.named_targets().and_then(|names| names.into_iter().map(tool).collect::<Option<Vec<_>>>());
        let tools = named.filter(|_| !is_of_built_in).unwrap_or_else(|| {
            let permissions =
                rule.permissions.iter().flat_map(|pattern| Permission::among(&self.permissions, pattern));
            let own = permissions.filter_map(|permission| needing.get(&Some(permission.clone()))).flatten();
            let is_of_effects = Permission::BUILT_IN
                .iter()
                .any(|known| *known != Permission::TOOL_CALL && rule.covers(known));
            let with_effects = needing.get(&None).filter(|_| is_of_effects).into_iter().flatten();
            own.filter(|name| rule.is_about_name(name))
                .chain(with_effects)
                .filter_map(|name| tool(name))
                .collect()
        });
        // A rule on tools that the policy all describes can be checked against their arguments.
        let is_of_any_tool =
            [Permission::TOOL_RESOURCE, Permission::TOOL_PROMPT].iter().any(|known| rule.covers(known))
                || (rule.covers(&Permission::TOOL_CALL) && !rule.names_only(|name| tool(name).is_some()));
        let condition = self.shared(source, "boolean", &tools, is_of_any_tool);
        rule.when = Some(condition.map_err(|problem| problem.under(&["when"]))?);
        Ok(rule)
    }

    pub(super) fn add_limits(&mut self) -> Result<(), PolicyError> {
        for (name, written, layer) in self.side_by_side(|document| &document.limits) {
            let workspace = (layer.standing != Standing::Main).then_some(layer.source.name);
            let limit = self.limit(name, workspace, written).map_err(at(layer, &["limits", name]))?;
            self.policy.limits.add(limit, &written.tools.0);
        }
        Ok(())
    }

    fn limit(
        &self,
        name: &str,
        workspace: Option<&str>,
        written: &document::Limit,
    ) -> Result<Limit, Problem> {
        let mut limit = Limit::compile(name, workspace, written)?;
        let (tools, is_open) = self.tools_named(&written.tools.0)?;
        let checked = |key, source: &Option<String>, kind| {
            let condition = source.as_ref().map(|source| self.shared(source, kind, &tools, is_open));
            condition.transpose().map_err(|problem| problem.under(&[key]))
        };
        (limit.sum, limit.when) =
            (checked("sum", &written.sum, "number")?, checked("when", &written.when, "boolean")?);
        Ok(limit)
    }

    /// Also tells whether a pattern may stand for a host's tool that the policy does not list.
    pub(super) fn tools_named(&self, patterns: &[String]) -> Result<(Vec<Named<'_>>, bool), Problem> {
        let (mut tools, mut is_open) = (Vec::new(), false);
        for pattern in patterns {
            let before = tools.len();
            match has_wildcards(pattern) {
                true => tools.extend(
                    self.policy.tools.iter().filter(|(name, _)| name_matches(pattern, name, Case::Any)),
                ),
                false => tools.extend(self.policy.tools.get_key_value(pattern)),
            }
            is_open |= pattern.starts_with("mcp__");
            if tools.len() == before && pattern != "*" && !pattern.starts_with("mcp__") {
                return Err(Problem::unknown("tool", pattern, self.policy.tool_names()).under(&["tools"]));
            }
        }
        Ok((tools, is_open))
    }
}
