-- A job's state, and the places that it can be in. A job changes place only by `vacate`, then one of
-- `enqueue`, `schedule`, `start` or `conclude`, so it is always in exactly one.
local ENDED = {finished = true, failed = true, canceled = true, skipped = true}
local IGNORABLE = 10
local RQ_STATUS = {skipped = 'canceled'}

local function load(id)
  local state = call('HGET', key.job .. id, 'passoff')
  return state and cjson.decode(state)
end

local function own_keys(job)
  return {key.job .. job.id, key.results .. job.id, key.steps .. job.id, key.log .. job.id, key.items .. job.id}
end

local function registry(status, origin)
  return key.registry .. (RQ_STATUS[status] or status) .. ':' .. origin
end

local function index(fn, status)
  return key.index .. fn .. ':' .. status
end

-- An RQ queue can mix jobs that a worker may take with jobs that it may not. So that none blocks another,
-- each queued job is also in a line, whose jobs are all alike in that respect.
local function line_of(job)
  return table.concat({job.fn, job.queue, job.level, job.alone and 'alone' or 'shared', job.parent and 'fork' or 'job'}, ' ')
end

local function parse_line(name)
  local fn, queue, level, room, kind = string.match(name, '^(%S+) (%S+) (%d+) (%S+) (%S+)$')
  return {name = name, fn = fn, queue = queue, level = tonumber(level), alone = room == 'alone', forks = kind == 'fork'}
end

local function all_lines()
  local lines = call('SMEMBERS', key.lines)
  for i, name in ipairs(lines) do lines[i] = parse_line(name) end
  return lines
end

local function count_backlog(job, change)
  if call('HINCRBY', key.backlog, job.queue, change) <= 0 then call('HDEL', key.backlog, job.queue) end
end

local function note(job, text)
  -- The note that ends an attempt says when it began. The job has been vacated by then, but has no new status.
  local began = job.status == 'started' and not job.holder and job.started / 1000 or nil
  local line = cjson.encode({at = now / 1000, attempt = job.attempt, level = 'EVENT', text = text, began = began})
  local length = call('RPUSH', key.log .. job.id, line)
  if length > 2000 then call('LTRIM', key.log .. job.id, -2000, -1) end
end

local function settle(job, status, ...)
  job.status, job.since = status, now
  call('HSET', key.job .. job.id, 'status', RQ_STATUS[status] or status, 'passoff', cjson.encode(job), ...)
  if job.parent then return end
  call('ZADD', index(job.fn, status), now, job.id)
  announce(channel.changes, job.id)
end

local function leave_line(name, id)
  call('ZREM', key.line .. name, id)
  if call('EXISTS', key.line .. name) == 0 then call('SREM', key.lines, name) end
end

local function expiry_entry(job)
  return table.concat({job.id, job.fn, job.origin, job.status, job.files and 'files' or 'none'}, ' ')
end

-- With `lingers`, the attempt's code may still be running, and keeps its shares of limits.
local function vacate(job, lingers)
  local id, status = job.id, job.status
  call('ZREM', index(job.fn, status), id)
  if status == 'queued' then
    -- A job that is not near the front got past others, as a fork does, and then is likely to be near the back.
    local queue = key.queue .. job.origin
    if call('LINDEX', queue, 0) == id then
      call('LPOP', queue)
    else
      call('LREM', queue, call('LPOS', queue, id, 'MAXLEN', 1000) and 1 or -1, id)
    end
    leave_line(line_of(job), id)
    count_backlog(job, -1)
  elseif status == 'started' then
    local composite = id .. ':' .. job.execution
    call('ZREM', key.wip .. job.origin, composite)
    call('DEL', key.execution .. composite, key.executions .. id)
    call('SREM', key.worker .. job.worker .. ':executions', composite)
    call('ZREM', key.held .. job.holder, id)
    if not lingers then leave_all_limits(id, job.execution) end
    job.execution, job.holder = nil, nil
  else
    call('ZREM', registry(status, job.origin), id)
    if status == 'scheduled' then
      call('ZREM', key.due, id)
      count_backlog(job, -1)
    elseif ENDED[status] then
      call('ZREM', key.expiry, expiry_entry(job))
    end
  end
  if job.capped then announce(channel.wake, 'work') end
  job.why, job.due = nil, nil
end

-- A job that has run before keeps its ticket, and so goes ahead of those that came after it.
local function enqueue(job, why)
  call(job.ticket and 'LPUSH' or 'RPUSH', key.queue .. job.origin, job.id)
  job.ticket, job.why = job.ticket or call('HINCRBY', key.clock, 'ticket', 1), why
  local line = line_of(job)
  call('ZADD', key.line .. line, job.ticket, job.id)
  call('SADD', key.lines, line)
  count_backlog(job, 1)
  settle(job, 'queued', 'enqueued_at', stamp())
  announce(channel.wake, 'work')
end

local function schedule(job, due, why)
  job.due, job.why, job.ticket = due, why, nil
  call('ZADD', key.due, due, job.id)
  call('ZADD', registry('scheduled', job.origin), math.ceil(due / 1000), job.id)
  count_backlog(job, 1)
  settle(job, 'scheduled')
  -- Idle workers sleep until the next job is due, which may now be sooner.
  announce(channel.wake, 'work')
end

local function no_longer_stale(job)
  if job.stale then call('ZREM', key.stale, job.id) end
  job.stale = nil
end

local function start(job, holder, worker, execution)
  no_longer_stale(job)
  if job.attempt == 0 and not job.parent then tally_start(job.fn, math.max(0, now - job.since)) end
  local id, composite = job.id, job.id .. ':' .. execution
  job.holder, job.worker, job.execution, job.attempt = holder, worker, execution, job.attempt + 1
  job.started = now
  call('ZADD', key.wip .. job.origin, '+inf', composite)
  call('ZADD', key.executions .. id, '+inf', execution)
  call('HSET', key.execution .. composite,
    'id', execution, 'job_id', id, 'created_at', now / 1000, 'last_heartbeat', now / 1000, 'worker_name', worker)
  call('SADD', key.worker .. worker .. ':executions', composite)
  call('ZADD', key.held .. holder, now + job.timeout, id)
  settle(job, 'started', 'started_at', stamp(), 'last_heartbeat', stamp(), 'worker_name', worker)
end

local function own_repeats(job)
  local owned = {}
  for _, digest in ipairs(job.repeats or {}) do
    local entry = call('GET', key.repeats .. digest)
    if entry and cjson.decode(entry).ids[1] == job.id then owned[#owned + 1] = key.repeats .. digest end
  end
  return owned
end

-- Set in callbacks.lua, which needs more than is defined by here.
local queue_callback

-- `result` is an entry for RQ's result stream, and `problem` is the checkup's `error`, as JSON.
local function conclude(job, status, result, problem)
  local id, over = job.id, now + job.keep
  no_longer_stale(job)
  settle(job, status, 'ended_at', stamp())
  if problem then call('HSET', key.job .. id, 'passoff:error', problem) end
  if result then call('XADD', key.results .. id, 'MAXLEN', '~', 10, '*', unpack(as_flat(result))) end
  call('ZADD', registry(status, job.origin), math.ceil(over / 1000), id)
  call('ZADD', key.expiry, over, expiry_entry(job))
  for _, name in ipairs(own_keys(job)) do call('PEXPIREAT', name, over) end
  for _, name in ipairs(own_repeats(job)) do call('PEXPIREAT', name, over, 'LT') end
  if not job.parent then tally(job.fn, status) end
  if job.callback then queue_callback(job) end
end

local function problem_of(message)
  return cjson.encode({message = message})
end

-- Takes a job from wherever it is. If it is running, its holder is told to stop.
local function revoke(job)
  if job.status == 'started' then
    call('ZADD', key.revoked .. job.holder, now, table.concat({job.id, job.execution, job.fn}, ' '))
    call('SADD', key.lingering .. job.fn, job.id)
    announce(channel.wake, 'revoked')
  end
  vacate(job, true)
end

local function skip(job, why)
  vacate(job)
  conclude(job, 'skipped', nil, problem_of('This job was skipped. ' .. why))
end

local function skip_as_stale(job)
  skip(job, string.format('It had not started %g s after it fell due.', job.expires / 1000))
end
