-- Every Redis key, with its type and lifetime. "job" means until `keep` after the job's end.
-- ORIGIN is the name of an RQ queue. A HOLDER is one process that runs jobs. Times are milliseconds on Redis's clock.
local FORMAT = 1

local key = {
  -- RQ's own keys, laid out as RQ lays them out.
  job = 'rq:job:',                  -- ID         hash    job        `passoff` is our state; `passoff:*` are data, error
  results = 'rq:results:',          -- ID         stream  job
  execution = 'rq:execution:',      -- ID:EXEC    hash    attempt    `writes` is the number of the last write applied
  executions = 'rq:executions:',    -- ID         zset    attempt
  queues = 'rq:queues',             --            set     for good
  queue = 'rq:queue:',              -- ORIGIN     list    while not empty
  wip = 'rq:wip:',                  -- ORIGIN     zset    while not empty; ID:EXEC at +inf, so RQ's cleanup passes it by
  registry = 'rq:',                 -- KIND:ORIGIN zset   while not empty; scheduled, deferred, finished, failed, canceled
  worker = 'rq:worker:',            -- NAME       hash    a lease after its last heartbeat; NAME:executions is a set
  suspended = 'rq:suspended',       --            string  set by `rq suspend`

  -- The installation.
  format = 'passoff:format',        --            string  for good   the version of this layout
  clock = 'passoff:clock',          --            hash    for good   ticket, heard, back; cron:FUNCTION -> last id
  catalog = 'passoff:catalog',      --            hash    for good   function -> FunctionSpec
  homes = 'passoff:homes',          --            hash    for good   function -> its folder
  folders = 'passoff:folders',      --            hash    for good   folder -> functions, seen, gone, changed
  scaler = 'passoff:scaler',        --            hash    15 s       images; function:NAME -> its image's state
  paused = 'passoff:paused',        --            set     until resumed; queues
  totals = 'passoff:totals',        --            hash    for good   "FUNCTION WHAT" -> count
  minute = 'passoff:minute:',       -- N          hash    two hours  WHAT -> count in that minute since 1970
  cron = 'passoff:cron',            --            zset    for good   function -> its next tick

  -- Jobs.
  steps = 'passoff:steps:',         -- ID         hash    job        step:NAME, tries:…, canceled:…, file:NAME
  log = 'passoff:log:',             -- ID         list    job
  repeats = 'passoff:repeat:',      -- DIGEST     string  job, or `dedupe` seconds; the ids that a repeated post gets
  index = 'passoff:index:',         -- FUNCTION:STATUS zset while not empty; id -> since when
  lines = 'passoff:lines',          --            set     the LINEs that are not empty
  line = 'passoff:line:',           -- LINE       zset    while not empty; id -> ticket. See `line_of`
  backlog = 'passoff:backlog',      --            hash    queue -> jobs queued or scheduled
  due = 'passoff:due',              --            zset    scheduled id -> when
  stale = 'passoff:stale',          --            zset    unstarted id -> when it is skipped
  expiry = 'passoff:expiry',        --            zset    ended job -> when `keep` is over
  callbacks = 'passoff:callbacks',  --            zset    NAME -> when its next try is due
  callback = 'passoff:callback:',   -- NAME       hash    until delivered, two days at most; url, facts, tries
  trash = 'passoff:trash',          --            zset    id with files and no job -> when they may be deleted
  rate = 'passoff:rate:',           -- ADDRESS    string  a minute   anonymous posts

  -- Maps. KEY stands for the map's name; `steps` holds mapped:KEY -> items done and failed:KEY -> the exception.
  items = 'passoff:items:',         -- ID         hash    job        KEY:iN -> item, KEY:rN -> result, KEY:done
  map = 'passoff:map:',             -- ID         hash    one round of forks; next, busy, failure, tries:N
  later = 'passoff:later:',         -- ID         zset    one round of forks; N -> when its next try is due

  -- Limits.
  limit = 'passoff:limit:',         -- NAME       zset    while not empty; token -> ticket
  pace = 'passoff:pace:',           -- NAME       string  until the time that it holds: that of the next start
  shares = 'passoff:shares:',       -- ID:EXEC    set     until the attempt's code has stopped; its tokens

  -- Leases.
  leases = 'passoff:leases',        --            zset    holder -> when its lease lapses
  holder = 'passoff:holder:',       -- HOLDER     hash    lease      worker, since, beat, lease, serves; its last claim
  held = 'passoff:held:',           -- HOLDER     zset    lease      id -> when the attempt times out
  revoked = 'passoff:revoked:',     -- HOLDER     zset    lease      attempts taken away, whose code may still run
  lingering = 'passoff:lingering:', -- FUNCTION   set     lease      the ids of those attempts' jobs
  serves = 'passoff:serves:',       -- FUNCTION   hash    lease      holder -> the queues that it watches and ignores
}

local channel = {
  changes = 'passoff:changes',      -- to gateways: the ids of changed jobs, `catalog` and `callbacks`
  wake = 'passoff:wake',            -- to workers: `work`, `revoked`
  turns = 'passoff:turns',          -- to workers: the tokens that a limit has let in
}
