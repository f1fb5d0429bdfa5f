//! Reading and setting variables, and which ones matter: secrets, and those that change what programs do.

use menshen_policy::wildcard::{Case, name_matches};
use menshen_policy::{Effect, Permission, Risk, Target};

use super::state::Variable;
use super::{Globbing, Interpreter, State};
use crate::limits::MAX_VARIABLES;
use crate::marks::{self, NUMBER};
use crate::syntax::Span;

/// Risky however they are set: the shell itself obeys them, or they are usually exported already.
const RISKY: &str = "PATH HOME ENV BASH_* BASHOPTS SHELLOPTS SHELL ZDOTDIR PS[0-4] PROMPT_COMMAND CDPATH EXECIGNORE \
    HISTFILE NULLCMD READNULLCMD FPATH LD_* DYLD_* GIT_EXTERNAL_DIFF GIT_SSH* *PAGER *EDITOR VISUAL BROWSER LESS* XDG_* MENSHEN_* POSIXLY_CORRECT";

/// Risky once programs can see them.
const RISKY_EXPORTED: &str = "GIT_* *PATH *PATHS *HOME *ROOT *CONFIG* *CONF *RC *RCFILE *OPT *OPTS *OPTIONS *FLAGS *ARGS *PROXY \
    *proxy *COMMAND *CMD *PROGRAM *WRAPPER *ASKPASS *HELPER *PLUGIN* *PRELOAD *SUFFIX *_RSH *HOST *_DIR *CA_BUNDLE \
    *CERT* SSLKEYLOGFILE TMPDIR TAPE MAGIC TERMINFO* TERMCAP HOSTALIASES MORE GZIP BZIP* ZIP UNZIP ZIPINFO XZ_* \
    ZSTD_* TAR_* PATCH_* GREP_* AWK* GAWK_* MAN* BAT_* AG_* ACK* JQ_* VERSION_CONTROL CC CXX LD AR MAKE* \
    PYTHON* PIP_* UV_* PERL* RUBY* BUNDLE_* NODE_* NPM_* npm_* YARN_* CARGO* RUSTC* RUSTDOC* RUSTUP_* GOENV \
    GOTOOLCHAIN JAVA* _JAVA* DOCKER_* KUBE* AWS_* GH_* SSH_* PG* PSQL* MYSQL_* SQLITE* OPENSSL_* CLAUDE_* CODEX_* \
    GEMINI_* COPILOT_*";

const HARMLESS: &str = "PYTHONUNBUFFERED PYTHONIOENCODING PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUTF8 \
    PYTHONFAULTHANDLER NODE_ENV NODE_NO_WARNINGS CARGO_TERM_* CARGO_INCREMENTAL GREP_COLOR* MANWIDTH \
    GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_MERGE_AUTOEDIT AWS_REGION";

/// The shell evaluates what is assigned to these as arithmetic.
const INTEGERS: &str = "RANDOM SRANDOM SECONDS OPTIND HISTCMD LINENO";

/// The shell sets these to numbers.
const NUMBERS: &str =
    "\\? $ # ! RANDOM SRANDOM SECONDS LINENO PPID BASHPID UID EUID EPOCHSECONDS PIPESTATUS SHLVL";

/// Taken from the hook's own environment, which the agent's shell shares.
const INHERITED: [&str; 3] = ["TMPDIR", "USER", "LOGNAME"];

fn lists(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|pattern| name_matches(pattern, name, Case::Exact))
}

impl Interpreter<'_> {
    /// `None` for a variable of the environment whose value is not known.
    pub fn lookup(&self, state: &State, name: &str) -> Option<Variable> {
        if let Some(variable) = state.variables.get(name) {
            return Some(variable.clone());
        }
        let text = match name {
            "HOME" => self.context.places.layout.home.as_str().to_owned(),
            "PWD" => state.cwd.as_ref()?.logical.clone(),
            _ if lists(NUMBERS, name) => NUMBER.to_string(),
            _ if INHERITED.contains(&name) => (self.context.variable)(name)?,
            _ => return None,
        };
        Some(Variable::of(text))
    }

    /// Notes that a variable's value is used.
    pub fn reveal(&mut self, state: &State, name: &str, span: &Span) {
        // After a branch that may have set it, it may still be the environment's.
        let is_own = state.variables.get(name).is_some_and(|variable| !variable.may_be_inherited);
        if !is_own && self.context.places.secrets.is_variable(name) {
            let target = Target::name(format!("${name}"));
            self.emit(
                Effect::new(Permission::FILE_READ, target, Risk::Critical, "Reads the secret variable {}"),
                span,
                None,
            );
        }
    }

    pub fn reveal_all(&mut self, span: &Span) {
        self.emit(crate::programs::whole_environment(), span, None);
    }

    pub fn assign(&mut self, state: &mut State, name: &str, text: String, span: &Span) {
        self.store(state, name, Variable::of(text), span);
    }

    pub fn store(&mut self, state: &mut State, name: &str, mut variable: Variable, span: &Span) {
        if state.variables.len() >= MAX_VARIABLES {
            return self.stop(span, format!("it sets more than {MAX_VARIABLES} variables"));
        }
        if lists(INTEGERS, name) {
            variable.items.clone().iter().for_each(|item| self.arithmetic(item, state, span));
            return;
        }
        if name == "GLOBIGNORE" {
            state.globbing = Globbing::Unknown;
        }
        variable.is_exported |= state.variables.get(name).is_some_and(|before| before.is_exported)
            || (self.context.variable)(name).is_some();
        if self.is_risky(name, &variable) {
            state.is_tampered = true;
            self.unseen(&format!("${name}"), "Sets {}, which changes what programs run or use", span);
        }
        state.set(name, variable);
    }

    fn is_risky(&self, name: &str, variable: &Variable) -> bool {
        let is_tied_to_path =
            || name == "path" && (self.context.variable)("SHELL").is_some_and(|shell| shell.ends_with("zsh"));
        let is_harmless_value = || match &*variable.items {
            [value] if name.ends_with("PAGER") => matches!(value.as_str(), "" | "cat"),
            [value] if name.ends_with("EDITOR") => matches!(value.as_str(), "true" | ":"),
            [value] => name.starts_with("GIT_TRACE") && matches!(value.as_str(), "0" | "1" | "2" | "true"),
            _ => false,
        };
        (lists(RISKY, name) || (variable.is_exported && lists(RISKY_EXPORTED, name)) || is_tied_to_path())
            && !lists(HARMLESS, name)
            && !is_harmless_value()
    }

    /// Sets a variable whose name is an argument, as `read` does. Bash evaluates an index in such a name.
    pub(super) fn assign_named(&mut self, state: &mut State, name: &str, variable: Variable, span: &Span) {
        if let Some(name) = self.variable_name(state, name, span) {
            self.store(state, name, variable, span);
        }
    }

    pub(super) fn variable_name<'n>(
        &mut self,
        state: &mut State,
        text: &'n str,
        span: &Span,
    ) -> Option<&'n str> {
        let (name, index) = text.split_once('[').unwrap_or((text, ""));
        self.arithmetic(index, state, span);
        if !marks::is_known(name) {
            self.unknown_code(name, span);
        }
        crate::syntax::is_name(name).then_some(name)
    }
}
