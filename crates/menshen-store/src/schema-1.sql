-- Times are seconds since 1970, or microseconds where the name ends in _us. `data` is JSON.
-- For PostgreSQL, the word integer becomes bigint, and the words about rowid are left out.

create table people (name text primary key, standing text not null, roles text not null, attrs text not null,
    password text) without rowid;

create table sessions (id integer primary key, person text not null, agent text not null, name text not null,
    issuer text not null, expires integer not null, data text not null);
create unique index sessions_by_party on sessions (person, agent, name);
create index sessions_by_expiry on sessions (expires);

create table refresh_tokens (hash text primary key, session integer not null references sessions on delete cascade)
    without rowid;
create index refresh_tokens_by_session on refresh_tokens (session);

create table service_keys (name text primary key, hash text not null unique, data text not null) without rowid;

create table signing_keys (id text primary key, seed text not null, created integer not null, expires integer)
    without rowid;

create table usage (counter text not null, at_us integer not null, amount integer not null, total integer not null,
    expires integer not null, primary key (counter, at_us)) without rowid;

create table approvals (id text primary key, fingerprint text unique, person text not null, agent text not null,
    session text not null, status text not null, expires integer not null, data text not null);
create index approvals_by_party on approvals (person, agent, session);
create index approvals_by_status on approvals (status, expires);

create table grants (id text primary key, person text not null, agent text not null, session text not null,
    expires integer not null, data text not null);
create index grants_by_party on grants (person, agent, session);

create table freezes (person text not null, agent text not null, session text not null,
    primary key (person, agent, session)) without rowid;

create table settings (name text primary key, value text not null);

create table policies (hash text primary key, time_us integer not null, content text not null);

create table leases (subject text primary key, holder text not null, expires_us integer not null) without rowid;

create table replies (id text primary key, expires integer not null, data text not null);
create index replies_by_expiry on replies (expires);
