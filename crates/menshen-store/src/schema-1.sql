-- Times are seconds since 1970, or microseconds where the name ends in _us. `data` is JSON.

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

create table grants (person text not null, agent text not null, session text not null, data text not null,
    expires integer not null, primary key (person, agent, session, data)) without rowid;

create table leases (subject text primary key, holder text not null, expires_us integer not null) without rowid;

create table replies (key text primary key, fingerprint text not null, request_id text not null, body text not null,
    expires integer not null);
create index replies_by_expiry on replies (expires);
