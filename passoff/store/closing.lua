-- What follows a job's end: its handler's cleanup steps, its undos and its `on_end`. They run in a job of their own,
-- the closer, which is queued beside the forks and writes to its owner's records. If an attempt is there at the end,
-- the closer starts as that attempt, which goes on in place.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local facts = require('facts')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local record = require('record')

local call, defer, now = batch.call, batch.defer, clock.now
local M = {}

local KEEP, SHORTEST_TIMEOUT, FEWEST_RETRIES = 60000, 60000, 2
local RUNNING = 0
local MOST_CHECKED, MOST_SHOWN = 20, 20

local function create(job, status, ended_at)
  local config, state = job.config, job.state
  local timeout = math.max(config.timeout, SHORTEST_TIMEOUT)
  local own = {
    keep = math.min(config.keep, KEEP), timeout = timeout, retries = math.max(config.retries or 0, FEWEST_RETRIES),
    form = config.form, secrets = config.secrets, on_end = config.on_end, readings = config.readings,
    owner = config.owner, trace = config.trace, reports = config.reports,
    closes = {parent = job.id, uid = job.uid, created_at = job.created_at, status = status, at = ended_at},
  }
  local keep = math.ceil(own.keep / 1000)
  local new_job = {origin = job.origin.name .. '.forks', config = cjson.encode(own), rq = {
    'data', call('HGET', job.key, 'data') or '', 'meta', '{}', 'description', job.origin.fn .. ' (closing)',
    'timeout', math.ceil(timeout / 1000), 'result_ttl', keep, 'failure_ttl', keep,
  }}
  return lifecycle.create(job.uid .. '-closing-' .. call('HINCRBY', keys.clock, 'ticket', 1), new_job, now, {
    attempt = state.attempt, revivals = state.revivals, forced = state.forced, cleanup = state.cleanup,
    undo = state.undo, inline = state.inline, spilled = state.spilled,
  })
end

-- For a job that is ending with this status, if it has anything to close. The caller saves the job.
function M.open(job, status, ended_at)
  local state = job.state
  state.undo = status ~= 'finished' and state.undo and 'running' or nil
  if not (state.undo or state.cleanup or job.config.on_end or state.report) then return end
  if state.undo then state.no_retry = 'undone' end
  attachments.attach(job)
  local closer = create(job, status, ended_at)
  state.closer, state.problem = closer.id, nil
  defer('ZADD', keys.closing, RUNNING, attachments.entry(job))
  if state.last then
    lifecycle.vacate(closer)
    lifecycle.start(closer, state.last, true)
  end
end

-- The job that this closer closes, if it is still waiting for it.
function M.owner_of(closer)
  local owner = record.load(closer.config.closes.parent)
  return owner and owner.state.closer == closer.id and owner
end

-- With a `problem`, the job is put before the operator.
local function close(job, problem, is_undone)
  local state = job.state
  state.closer, state.last, state.report, state.problem = nil, nil, nil, problem
  state.undo = state.undo and (is_undone and 'done' or 'failed')
  if problem then
    attachments.note(job, problem)
    defer('ZADD', keys.closing, now, attachments.entry(job))
  else
    state.cleanup = nil
    defer('ZREM', keys.closing, attachments.entry(job))
  end
  record.save(job)
  lifecycle.file_ended(job)
  batch.announce(keys.changes, job.id)
end

function M.finish(job, problem, failures, is_undone)
  local owner = M.owner_of(job)
  owner.state.failures = problem and failures
  close(owner, problem, is_undone)
  lifecycle.vacate(job)
  lifecycle.conclude(job, 'finished')
end

-- For a closer that ends in any other way than by `finish`.
function M.abandon(closer, job_error)
  local owner = M.owner_of(closer)
  local cause = job_error and cjson.decode(job_error).message or 'It was canceled.'
  if owner then close(owner, 'Its cleanup and undo could not be completed. ' .. cause, false) end
end

local function message_of(job)
  local ok, meta = pcall(cjson.decode, facts.bounded_meta(call('HGET', job.key, 'meta')))
  return ok and type(meta) == 'table' and type(meta.message) == 'string' and meta.message
end

function M.outcome(job)
  local owner = M.owner_of(job)
  return {
    report = owner.state.report and {owner.state.report, message_of(owner)} or false,
    error = call('HGET', owner.key, 'passoff:error'), file = owner.state.result or false,
    result = owner.state.status == 'finished' and facts.latest_result(owner).return_value or false,
  }
end

-- Why a failed or canceled job may not be resumed, if it may not.
function M.bars_retry(job, force)
  local state = job.state
  if state.closer and (state.no_retry or job.config.on_end) then return 'closing' end
  if record.secrets_keep(job) and not state.closer and record.secrets_over(job) <= now then return 'secrets' end
  return not force and state.no_retry
end

-- For a job that is being resumed. A closer that has done nothing yet is no longer wanted.
function M.reset(job)
  local state = job.state
  local closer = state.closer and record.load(state.closer)
  for _, field in ipairs(state.failures or {}) do defer('HDEL', keys.steps .. job.uid, field) end
  state.undo = state.undo == 'failed' and 'due' or nil
  state.closer, state.last, state.no_retry, state.problem, state.failures = nil, nil, nil, nil, nil
  defer('ZREM', keys.closing, attachments.entry(job))
  if closer then
    lifecycle.revoke(closer)
    lifecycle.conclude(closer, 'canceled')
  end
end

local function with_problem(id, act)
  local job, missing = jobs.asked_for(id)
  if not job then return missing end
  if job.state.problem then
    act(job, job.state)
    record.save(job)
    batch.announce(keys.changes, job.id)
  end
  return facts.of(job)
end

function M.close_again(id)
  return with_problem(id, function(job, state)
    for _, field in ipairs(state.failures or {}) do defer('HDEL', keys.steps .. job.uid, field) end
    state.failures, state.problem = nil, nil
    attachments.note(job, 'Its cleanup and undo were started again by hand.')
    defer('ZREM', keys.closing, attachments.entry(job))
    -- If its function has been removed, maintenance ends the closer.
    call('HSETNX', keys.homes, job.origin.fn, '')
    M.open(job, state.status, state.since)
  end)
end

function M.dismiss(id)
  return with_problem(id, function(job, state)
    state.problem = nil
    attachments.note(job, 'Marked as dealt with.')
    lifecycle.file_ended(job)
    defer('ZREM', keys.closing, attachments.entry(job))
  end)
end

function M.summary()
  local found = {}
  for _, entry in ipairs(call('ZREVRANGEBYSCORE', keys.closing, '+inf', '(' .. RUNNING, 'LIMIT', 0, MOST_SHOWN)) do
    local job = record.load((select(2, attachments.parse(entry))))
    found[#found + 1] = job and job.state.problem and {
      id = job.id, ['function'] = job.origin.fn, problem = job.state.problem,
    } or nil
  end
  local running = call('ZCOUNT', keys.closing, RUNNING, RUNNING)
  return {running = running, failed = call('ZCARD', keys.closing) - running, jobs = found}
end

-- Looks at a sample of the closing jobs, for those whose closer RQ's tools have deleted or canceled.
function M.check_closers()
  local count = call('ZCOUNT', keys.closing, RUNNING, RUNNING)
  if count == 0 then return end
  local first = count > MOST_CHECKED and now % count or 0
  for _, entry in ipairs(call('ZRANGE', keys.closing, first, math.min(first + MOST_CHECKED, count) - 1)) do
    local job = jobs.find((select(2, attachments.parse(entry))))
    if job and job.state.closer and not jobs.find(job.state.closer) then
      close(job, 'Its cleanup and undo were deleted from their queue.', false)
    end
  end
end

return M
