create table chains (chain integer primary key, seq integer not null, hash text not null) with (fillfactor = 10);

create table records (chain integer not null, seq integer not null, time_us integer not null, "kind" text, "user" text,
    "agent" text, "session" text, "tool" text, "decision" text, "request_id" text, "call" text, line text not null,
    primary key (chain, seq));
create index on records (time_us);
create index on records ("user", time_us);
create index on records ("session", time_us) where "session" is not null;
create index on records ("tool", time_us);
create index on records ("request_id");
create index on records ("call") where "call" is not null;
create index on records ("decision", time_us) where "decision" != 'allow';
create index on records ("kind", time_us) where "kind" not in ('decision', 'outcome')
