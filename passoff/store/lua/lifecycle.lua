-- Every change of a job's status. A job leaves its place by `vacate`, and takes a new one by `enqueue`, `schedule`,
-- `start`, `await_forks` or `conclude`, so it is always in exactly one of RQ's lists and registries.
-- `start`, and `vacate` and `conclude` for a running job, also take one that stands for a set: see record.lua.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local executions = require('executions')
local keys = require('keys')
local queues = require('queues')
local record = require('record')
local tally = require('tally')

local call, defer, now = batch.call, batch.defer, clock.now
local M = {}

local MOST_RESULTS = 10

local function set_status(job, status, why, ...)
  local state = job.state
  -- A new job's `since` is its `created_at`, and leaving it out makes new jobs alike.
  state.status, state.since, state.why = status, (state.status or status ~= 'queued') and now or nil, why
  job.rq_status = record.rq_status(state)
  record.save(job, 'status', job.rq_status, ...)
  if not job.origin.forks then record.announce(job) end
end

-- Jobs that the function's `concurrency` held back may start now.
function M.wake_function(fn)
  for _, origin in ipairs(queues.of_function(fn)) do batch.announce(keys.wake, origin.name) end
end

-- `note` goes in the job's log. With `lingers`, the attempt's code may still run, and keeps its shares of limits.
function M.vacate(job, note, lingers)
  local state, origin = job.state, job.origin
  local execution = state.execution
  if note then attachments.note(job, note, execution and not state.parked and state.started or nil) end
  if execution then
    executions.remove(job.ids, execution, origin)
    if state.published then executions.unpublish(job.id, execution) end
    if state.shares and not lingers then require('shares').leave_all(job.id, execution) end
    state.execution, state.published, state.shares = nil, nil, nil
    if not state.parked then state.writes = nil end
  elseif state.status == 'queued' then
    queues.remove(origin, job.id)
  else
    defer('ZREM', origin[state.status], job.id)
  end
  if state.capped then M.wake_function(origin.fn) end
end

-- For an attempt that leaves of its own accord, and so has got past whatever made its job run alone.
function M.let_go(job, note)
  M.vacate(job, note)
  job.state.alone, job.state.among = nil, nil
end

-- `job.last` is for `conclude`: the attempt whose code is still there at the job's end.
local function revoke_attempt(job, execution)
  executions.revoke(job.id, execution, job.origin)
  job.last = execution
end

-- Takes a job from wherever it is. If it is running, its process is told to stop it.
function M.revoke(job, note)
  if job.state.execution then revoke_attempt(job, job.state.execution) end
  M.vacate(job, note, true)
end

-- For a job that is in its list already.
function M.set_queued(job, why, ...)
  set_status(job, 'queued', why, ...)
  batch.announce(keys.wake, job.origin.name)
end

-- Any further arguments are fields and values to write too.
function M.enqueue(job, stamp, ...)
  if job.config.turns and not require('turns').take(job, ...) then return end
  job.enqueued_at = stamp or clock.next_stamp()
  defer('RPUSH', job.origin.queued, job.id)
  M.set_queued(job, nil, 'enqueued_at', job.enqueued_at, ...)
end

-- A job that has run before goes ahead of those that came after it.
function M.enqueue_first(job, why)
  defer('LPUSH', job.origin.queued, job.id)
  M.set_queued(job, why)
end

function M.schedule(job, due, why, ...)
  defer('ZADD', job.origin.scheduled, clock.seconds(due), job.id)
  set_status(job, 'scheduled', why, ...)
  if job.config.turns and why ~= 'aside' then require('turns').leave(job) end
  -- Idle workers sleep until the next job is due, which may now be sooner.
  batch.announce(keys.wake, job.origin.name)
end

function M.set_stale(job, due)
  if not job.config.expires then return end
  attachments.attach(job)
  job.state.stale = due + job.config.expires
  defer('ZADD', keys.stale, job.state.stale, attachments.entry(job))
end

local function clear_stale(job)
  defer('ZREM', keys.stale, attachments.entry(job))
  job.state.stale = nil
end

-- Makes a job from a NewJob, which store/posting.py declares. `state` has any fields that it starts with.
function M.create(id, new_job, due, state)
  local stamp = clock.next_stamp()
  state.attempt = state.attempt or 0
  local job = record.new(id, queues.origin(new_job.origin), new_job.config, state, nil, stamp)
  queues.register(job.origin)
  M.set_stale(job, due)
  if new_job.files then attachments.own_files(job) end
  if due > now then
    M.schedule(job, due, 'delay', 'created_at', stamp, 'origin', new_job.origin, 'passoff', new_job.config,
      unpack(new_job.rq))
  else
    M.enqueue(job, stamp, 'created_at', stamp, 'origin', new_job.origin, 'passoff', new_job.config, unpack(new_job.rq))
  end
  if not job.origin.forks then tally.add(job.origin.fn, 'posted') end
  return job
end

-- The caller takes the job out of its list. With `in_place`, an attempt that is already there goes on.
function M.start(job, execution, in_place)
  local state = job.state
  if state.stale then clear_stale(job) end
  state.began = state.began or state.started
  state.execution, state.attempt, state.started = execution, state.attempt + (in_place and 0 or 1), now
  executions.add(job)
  set_status(job, 'started', nil, 'started_at', clock.stamp(), 'worker_name', executions.worker_of(execution))
end

function M.await_forks(job)
  defer('ZADD', job.origin.deferred, clock.seconds(now), job.id)
  set_status(job, 'deferred')
end

-- Files an ended job in its registry, until `keep` is over.
function M.file_ended(job)
  local state = job.state
  local over = state.since + record.keep(job)
  local registry, deadline = job.origin[state.status], tostring(over)
  local score = state.status == 'skipped' and deadline or clock.seconds(over)
  batch.defer_all('ZADD', registry, score, job.ids, '')
  if state.attached then
    local entries = #job.ids > 1 and job.ids or {attachments.entry(job)}
    if record.secrets_keep(job) then batch.defer_all('ZADD', keys.secrets, record.secrets_over(job), entries, '') end
    return batch.defer_all('ZADD', keys.attached, deadline, entries, '')
  end
  for _, id in ipairs(job.ids) do
    call('PEXPIREAT', keys.job .. id, deadline)
    call('PEXPIREAT', keys.results .. id, deadline)
  end
end

-- `result` is an entry for RQ's result stream, and `job_error` is the checkup's `error`, as JSON.
function M.conclude(job, status, result, job_error, why)
  local state, config = job.state, job.config
  if state.parked then
    revoke_attempt(job, state.parked)
    state.parked, state.writes = nil, nil
  end
  if state.waits then require('signals').drop_all(job) end
  if config.closes then
    require('closing').abandon(job, job_error)
    -- Its copy of the form must not outlast the job's.
    call('HSET', job.key, 'data', string.format('["%s",null,[],{}]', job.origin.fn))
  elseif not (job.origin.forks or record.ENDED[state.status]) then
    state.last, job.last = job.last or nil, false
    local has_duties = state.cleanup or state.undo or config.on_end or state.report
    if has_duties then require('closing').open(job, status, now) end
  end
  -- `rq requeue` leaves a job's time to live running, so one that may well be requeued is given none.
  if status ~= 'finished' or config.callback then attachments.attach(job) end
  if state.stale then clear_stale(job) end
  if job_error then call('HSET', job.key, 'passoff:error', job_error) end
  set_status(job, status, why, 'ended_at', clock.stamp())
  if result then call('XADD', keys.results .. job.id, '*', unpack(result)) end
  if state.revivals then call('XTRIM', keys.results .. job.id, 'MAXLEN', MOST_RESULTS) end
  M.file_ended(job)
  if not job.origin.forks then tally.add(job.origin.fn, status, #job.ids) end
  if config.turns then require('turns').leave(job) end
  if config.counted then require('senders').ended(job) end
  if config.callback then require('callbacks').add(job) end
  if config.caller and not config.closes then require('signals').child_ended(job) end
end

-- What the visitor is told, as `write_error` stores it. The message catalog has each template that is named in a call.
function M.error_of(template, values)
  if not values then return cjson.encode({message = template}) end
  return cjson.encode({message = template:gsub('{(%l+)}', values), source = {template, false, values}})
end

function M.skip(job, job_error)
  M.vacate(job)
  M.conclude(job, 'skipped', nil, job_error)
end

function M.skip_as_stale(job)
  local late = {seconds = job.config.expires / 1000}
  M.skip(job, M.error_of('This job was skipped. It had not started {seconds} s after it fell due.', late))
end

-- Undoes an end, for a retry by hand. The recorded steps stay, but for the failures that ended the job.
function M.revive(job)
  local state = job.state
  M.vacate(job)
  copies.changed({job.id})
  call('PERSIST', job.key)
  call('PERSIST', keys.results .. job.id)
  call('HDEL', job.key, 'passoff:error', 'ended_at')
  attachments.note(job, 'Retried by hand.')
  defer('ZADD', keys.attached, '+inf', attachments.entry(job))
  for _, field in ipairs(state.culprits or {}) do defer('HDEL', keys.steps .. job.uid, field) end
  state.revivals = (state.revivals or 0) + 1
  state.culprits, state.crashes, state.own_crashes, state.timeouts, state.alone = nil, nil, nil, nil, nil
  state.result, state.among = nil, nil
  require('closing').reset(job)
  -- If its function has been removed, maintenance ends it again.
  call('HSETNX', keys.homes, job.origin.fn, '')
end

return M
