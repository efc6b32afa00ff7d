-- Every Redis key, with its type and lifetime. "job" means until `keep` after the job's end, or until it is deleted.
-- ORIGIN names an RQ queue, as in model/origins.py. UID is a job's id, unless stock RQ made the job.
-- Times are milliseconds on Redis's clock, but RQ's registries are scored in seconds.
return {
  -- RQ's own keys. They alone say which jobs there are, and where.
  job = 'rq:job:',                  -- ID        hash    job       see model/record.py
  results = 'rq:results:',          -- ID        stream  job
  queues = 'rq:queues',             --           set     for good  the keys of the queues
  queue = 'rq:queue:',              -- ORIGIN    list
  registry = 'rq:',                 -- KIND:ORIGIN zset            see queues.lua
  execution = 'rq:execution:',      -- ID:EXEC   hash    attempt   only for an attempt that outlasts a heartbeat
  executions = 'rq:executions:',    -- ID        zset    attempt   likewise
  worker = 'rq:worker:',            -- NAME      hash    a lease after its last heartbeat; NAME:executions is a set
  workers_of_queue = 'rq:workers:', -- ORIGIN    set
  suspended = 'rq:suspended',       --           string            set by `rq suspend`

  -- The installation.
  format = 'passoff:format',        --           string  for good  the version of this layout
  clock = 'passoff:clock',          --           hash    for good  counters, cursors and times; cron:FUNCTION -> last id
  files_store = 'passoff:files-store', --        hash    for good  id; seen -> when a process last confirmed it
  catalog = 'passoff:catalog',      --           hash    for good  function -> FunctionSpec
  homes = 'passoff:homes',          --           hash    for good  function -> its folder
  inboxes = 'passoff:inboxes',      --           hash    for good  function -> its `queue`, where that is another name
  folders = 'passoff:folders',      --           hash    for good  folder -> functions, seen, gone, changed
  origins = 'passoff:origins',      --           set     for good  the part of `rq:queues` that is Passoff's
  origins_of_function = 'passoff:origins:function:', -- FUNCTION  set of ORIGINs
  origins_of_queue = 'passoff:origins:queue:',       -- QUEUE     set of ORIGINs
  scaler = 'passoff:scaler',        --           hash    15 s      images; function:NAME -> its image's state
  paused = 'passoff:paused',        --           set     until resumed; queues
  totals = 'passoff:totals',        --           hash    for good  "FUNCTION WHAT" -> count
  minute = 'passoff:minute:',       -- N         hash    two hours WHAT -> count in that minute since 1970
  hour = 'passoff:hour:',           -- N         hash    8 days    likewise
  imports = 'passoff:imports:',     -- WORKER    string  10 s      the folders that it could not import, and why
  cron = 'passoff:cron',            --           zset    for good  function -> its next tick

  rq_queues = 'passoff:rq-queues',  --           set     a week after its last worker; the queues that `--rq` serves

  -- Anonymous senders. See senders.lua.
  rate = 'passoff:rate:',           -- ADDRESS   string  a minute  its posts
  unfinished = 'passoff:unfinished:', -- ADDRESS set     while not empty; ids
  debt = 'passoff:debt:',           -- WINDOW:ADDRESS  string  until the time that it holds: when its bytes are paid off

  -- `per_owner`. See turns.lua. WHO is "FUNCTION:DIGEST".
  having_turn = 'passoff:turn:',    -- WHO       set     while not empty; the ids that are in line or running
  aside = 'passoff:aside:',         -- WHO       zset    while not empty; ID -> when it was posted

  -- The history. See copies.lua.
  history = 'passoff:history',      --           hash    for good  id; times such as `left`; the turn to copy
  uncopied = 'passoff:uncopied',    --           zset    ID -> when it changed, or 0 if it was deleted
  copying = 'passoff:copying',      --           set     the IDs that a gateway is writing to the history
  copied = 'passoff:copied',        --           zset    job       ID -> when
  left_keys = 'passoff:left-keys:', -- 1 or 2    string  until its last job's `keep` is over; a Bloom filter
  staged = 'passoff:staged:',       -- TOKEN:KIND        a minute  an attachment on its way back from the history

  -- What a job may have outside RQ's keys. See attachments.lua.
  attached = 'passoff:attached',    --           zset    job       "UID" or "UID ID" -> when `keep` is over
  steps = 'passoff:steps:',         -- UID       hash    job       step:NAME, file:NAME, repeats, callbacks, and marks
  log = 'passoff:log:',             -- UID       list    job
  repeats = 'passoff:repeat:',      -- DIGEST    string  job, or `dedupe` seconds; the ids that a repeated post gets
  signal = 'passoff:signal:',       -- TOKEN     string  job       "ID UID KEY": where a signal's address leads
  stale = 'passoff:stale',          --           zset    until it starts; as in `attached` -> when it is skipped
  files = 'passoff:files',          --           zset    until they are deleted; UID -> when its files may be
  secrets = 'passoff:secrets',      --           zset    until they are erased; as in `attached` -> when
  pinned = 'passoff:pinned:',       -- UID       string  until its callback is done, which needs the result's file
  callbacks = 'passoff:callbacks',  --           zset    NAME -> when its next try is due
  callback = 'passoff:callback:',   -- NAME      hash    until delivered, two days at most; url, facts, tries
  closing = 'passoff:closing',      --           zset    job       as in `attached` -> 0, or when its closing failed

  -- `items` also holds a job's signals and its text. See signals.lua and text.lua.
  -- Maps. KEY stands for the map's name; `steps` holds mapped:KEY -> items done and failed:KEY -> the exception.
  items = 'passoff:items:',         -- UID       hash    job       KEY:done; KEY:N -> i ITEM, then r RESULT or e ERROR
  map = 'passoff:map:',             -- UID       hash    one round of forks; next, busy, failure, meta, tries:N, left:N
  later = 'passoff:later:',         -- UID       zset    one round of forks; N -> when its next try is due

  -- `limit(...)`.
  limit = 'passoff:limit:',         -- NAME      zset    while not empty; token -> ticket
  pace = 'passoff:pace:',           -- NAME      string  until the time that it holds: that of the next start
  shares = 'passoff:shares:',       -- ID:EXEC   set     until the attempt's code has stopped; its tokens

  -- Leases. A job process has one, for all its attempts. An ATTEMPT is "ID:EXEC ORIGIN".
  leases = 'passoff:leases',        --           zset    LEASE -> when it lapses
  lease = 'passoff:lease:',         -- LEASE     hash    lease     worker, beat, age, serves, siblings; its last claim
  held = 'passoff:held:',           -- LEASE     zset    lease     ATTEMPT -> the lease's age at which it times out
  parked = 'passoff:parked:',       -- LEASE     zset    lease     ATTEMPT that waits in place -> 1 once it may go on
  revoked = 'passoff:revoked:',     -- LEASE     zset    lease     ATTEMPT taken away, that may still run -> the age
  lingering = 'passoff:lingering:', -- FUNCTION  set     lease     the ids of those attempts' jobs
  serves = 'passoff:serves:',       -- FUNCTION  hash    lease     LEASE -> the queues that it watches and ignores

  -- Channels.
  changes = 'passoff:changes',      -- to gateways: the ids of changed jobs, !catalog, !callbacks
  wake = 'passoff:wake',            -- to workers: the ORIGINs that have new work, !revoked, and !LEASE for a resume
  turns = 'passoff:turns',          -- to workers: the tokens that a limit has let in
}
