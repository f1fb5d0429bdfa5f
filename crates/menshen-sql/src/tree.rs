//! Finds the accesses in a parsed statement, by visiting every statement, table and call in it.
//! A kind of statement that is not listed here is unseen.

use crate::Access::{self, Destroy, Read, ReadFile, Schema, Unseen, Write};
use crate::tokens::spell;
use crate::{Dialect, Trouble, functions, whole_database};
use sqlparser::ast::{
    AccessExpr, BinaryOperator, Delete, Expr, FromTable, FunctionArguments, Ident, ObjectName, ObjectType,
    Query, Select, SetExpr, Statement, TableFactor, TableObject, TableWithJoins, Visit, Visitor,
    visit_expressions,
};
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::ptr;

const UNKNOWN_KIND: Trouble = "a kind of statement that is not known";

pub fn read(statement: &Statement, dialect: Dialect, found: &mut Vec<Access>) -> Result<(), Trouble> {
    let mut walk = Walk {
        dialect,
        found: Vec::new(),
        trouble: None,
        scope: HashMap::new(),
        definitions: HashMap::new(),
        targets: HashSet::new(),
    };
    let _ = statement.visit(&mut walk);
    let only_plans = only_plans(statement);
    found.extend(walk.found.into_iter().map(|access| match access {
        Write(name) | Schema(name) | Destroy(name) if only_plans => Read(name),
        access => access,
    }));
    walk.trouble.map_or(Ok(()), Err)
}

/// Whether this is an `EXPLAIN` that does not run its statement.
fn only_plans(statement: &Statement) -> bool {
    let Statement::Explain { analyze: false, options, .. } = statement else { return false };
    !options.iter().flatten().any(|option| crate::listed("analyze analyse", &option.name.value))
}

struct Walk {
    dialect: Dialect,
    found: Vec<Access>,
    trouble: Option<Trouble>,
    /// The CTE names in scope, with how many definitions each has.
    scope: HashMap<String, usize>,
    /// By its query's address: a CTE's name, and whether the query can see that name.
    definitions: HashMap<*const Query, (String, bool)>,
    /// The tables that a statement changes. These are never CTEs.
    targets: HashSet<*const TableFactor>,
}

impl Visitor for Walk {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        self.statement(statement);
        Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.define(query, true);
        if let Some(with) = &query.with {
            let recursive = with.recursive || self.dialect == Dialect::Sqlite;
            for cte in &with.cte_tables {
                self.definitions.insert(ptr::from_ref(&*cte.query), (self.ident(&cte.alias.name), recursive));
            }
        }
        // The visitor has no hook for `TABLE name`.
        let mut bodies = vec![&*query.body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([&**left, &**right]),
                SetExpr::Table(table) => {
                    let parts = table.schema_name.iter().chain(&table.table_name);
                    self.found.push(Read(parts.map(|part| self.ident(part)).collect::<Vec<_>>().join(".")));
                }
                _ => {}
            }
        }
        Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = self.ident(&cte.alias.name);
            self.scope.entry(name).and_modify(|count| *count = count.saturating_sub(1));
        }
        self.define(query, false);
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for target in select.into.iter().flat_map(|into| &into.targets) {
            let parts = match target {
                Expr::Identifier(name) if name.value.starts_with('@') => continue,
                Expr::Identifier(name) => vec![self.ident(name)],
                Expr::CompoundIdentifier(parts) => parts.iter().map(|part| self.ident(part)).collect(),
                _ => vec![whole_database()],
            };
            self.found.push(Schema(parts.join(".")));
        }
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Table { name, args: Some(args), .. } => {
                self.found.extend(functions::call(&self.name(name), &args.args));
            }
            TableFactor::Function { name, args, .. } => {
                self.found.extend(functions::call(&self.name(name), args))
            }
            TableFactor::Table { name, .. } if !self.targets.contains(&ptr::from_ref(factor)) => {
                self.table(name)
            }
            _ => {}
        }
        Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Function(function) => {
                let args = match &function.args {
                    FunctionArguments::List(list) => list.args.as_slice(),
                    _ => &[],
                };
                self.found.extend(functions::call(&self.name(&function.name), args));
            }
            Expr::CompoundIdentifier(parts) if self.dialect == Dialect::Postgres => {
                self.found.extend(parts.last().and_then(|field| functions::field(&field.value)));
            }
            Expr::CompoundFieldAccess { access_chain, .. } if self.dialect == Dialect::Postgres => {
                self.found.extend(access_chain.iter().filter_map(|step| match step {
                    AccessExpr::Dot(Expr::Identifier(field)) => functions::field(&field.value),
                    _ => None,
                }));
            }
            _ => {}
        }
        Continue(())
    }
}

impl Walk {
    fn ident(&self, ident: &Ident) -> String {
        spell(&ident.value, ident.quote_style.is_some(), self.dialect)
    }

    fn name(&self, name: &ObjectName) -> String {
        let parts =
            name.0.iter().map(|part| part.as_ident().map_or_else(whole_database, |part| self.ident(part)));
        parts.collect::<Vec<_>>().join(".")
    }

    fn add(&mut self, access: fn(String) -> Access, name: &ObjectName) {
        self.found.push(access(self.name(name)));
    }

    /// Brings a CTE into scope: before its own query if it is recursive, and otherwise after.
    fn define(&mut self, query: &Query, entering: bool) {
        if let Some((name, recursive)) = self.definitions.get(&ptr::from_ref(query))
            && *recursive == entering
        {
            *self.scope.entry(name.clone()).or_default() += 1;
        }
    }

    fn table(&mut self, table: &ObjectName) {
        let (name, bare) = (self.name(table), table.0.len() == 1);
        if bare && self.scope.get(&name).is_some_and(|&count| count > 0) {
            return;
        }
        let base = name.rsplit('.').next().unwrap_or_default();
        self.found.push(match self.dialect {
            Dialect::Sqlite if matches!(base, "fsdir" | "zipfile") => Unseen("a table that is made of files"),
            // DuckDB reads a file that is named in place of a table.
            Dialect::Generic if bare && name.contains(['.', '/']) => ReadFile(name),
            _ => Read(name),
        });
    }

    fn target(&mut self, access: fn(String) -> Access, factor: &TableFactor) {
        self.targets.insert(ptr::from_ref(factor));
        match factor {
            TableFactor::Table { name, .. } => self.add(access, name),
            TableFactor::Derived { .. } => {}
            _ => self.found.push(access(whole_database())),
        }
    }

    /// MySQL changes any of the joined tables, by their aliases, so all of them count.
    fn joined_targets(&mut self, access: fn(String) -> Access, tables: &TableWithJoins) {
        self.target(access, &tables.relation);
        tables.joins.iter().for_each(|join| self.target(access, &join.relation));
    }

    fn delete(&mut self, delete: &Delete) {
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
        let access = if delete.selection.as_ref().is_some_and(depends_on_row) { Write } else { Destroy };
        let aliased = delete.using.as_deref().filter(|_| self.dialect == Dialect::Mysql).unwrap_or_default();
        for tables in from.iter().chain(aliased) {
            self.joined_targets(access, tables);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Query(_) | Statement::Explain { .. } => {}
            Statement::ExplainTable { table_name, .. } => self.add(Read, table_name),
            Statement::Insert(insert) if let TableObject::TableName(name) = &insert.table => {
                self.add(if insert.overwrite { Destroy } else { Write }, name);
            }
            Statement::Update(update) => self.joined_targets(Write, &update.table),
            Statement::Delete(delete) => self.delete(delete),
            Statement::Merge(merge) => self.target(Write, &merge.table),
            Statement::RefreshMaterializedView(view) => self.add(Write, &view.name),
            Statement::CreateTable(table) => {
                self.add(if table.or_replace { Destroy } else { Schema }, &table.name)
            }
            Statement::CreateView(view) => self.add(Schema, &view.name),
            Statement::CreateIndex(index) => self.add(Schema, &index.table_name),
            Statement::AlterTable(table) => self.add(Schema, &table.name),
            Statement::AlterView(view) => self.add(Schema, &view.name),
            Statement::RenameTable(tables) => {
                tables.iter().for_each(|table| self.add(Schema, &table.old_name))
            }
            Statement::CreateDatabase { db_name: name, or_replace: false, .. }
            | Statement::CreateSequence { name, .. }
            | Statement::CreateType { name, .. }
            | Statement::AlterIndex { name, .. }
            | Statement::Comment { object_name: name, .. } => self.add(Schema, name),
            // `destroy::scan` names what these lose, whether they parse or not.
            Statement::Truncate(_)
            | Statement::Drop {
                object_type: ObjectType::Table | ObjectType::Database | ObjectType::Schema,
                ..
            } => {}
            Statement::Drop { names, .. } => names.iter().for_each(|name| self.add(Schema, name)),
            Statement::CreateSchema { or_replace: false, .. }
            | Statement::AlterType(_)
            | Statement::CreateRole(_)
            | Statement::AlterRole { .. }
            | Statement::Grant(_)
            | Statement::Revoke(_)
            | Statement::CreatePolicy(_)
            | Statement::DropPolicy(_)
            | Statement::DropFunction(_)
            | Statement::DropTrigger(_) => self.found.push(Schema(whole_database())),
            _ => self.trouble = Some(UNKNOWN_KIND),
        }
    }
}

/// Whether each alternative of a condition names a column. `1 = 1` and `id = 3 OR true` do not.
fn depends_on_row(condition: &Expr) -> bool {
    match condition {
        Expr::Nested(inner) => depends_on_row(inner),
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
            depends_on_row(left) && depends_on_row(right)
        }
        _ => visit_expressions(condition, |expr| match expr {
            Expr::Identifier(name) if !name.value.starts_with('@') => Break(()),
            Expr::CompoundIdentifier(_) => Break(()),
            _ => Continue(()),
        })
        .is_break(),
    }
}
