-- Leases. A job process has one, for all its attempts, and its supervisor renews it.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local executions = require('executions')
local forks = require('forks')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')
local shares = require('shares')

local call, now = batch.call, clock.now
local M = {}

local CRASHES_TO_RUN_ALONE, OWN_CRASHES_TO_FAIL, CRASHES_TO_FAIL = 2, 3, 12
local MOST_AT_ONCE, MOST_INSPECTED = 300, 100
local PUBLISH_AFTER = 250

local function stop_serving(lease)
  local functions = call('HGET', keys.lease .. lease, 'serves')
  if not functions then return end
  for _, fn in ipairs(cjson.decode(functions)) do call('HDEL', keys.serves .. fn, lease) end
  call('HDEL', keys.lease .. lease, 'serves')
end

function M.serve(lease, functions, filter)
  if call('EXISTS', keys.lease .. lease) == 0 then return false end
  stop_serving(lease)
  if #functions == 0 then return true end
  for _, fn in ipairs(functions) do call('HSET', keys.serves .. fn, lease, filter) end
  call('HSET', keys.lease .. lease, 'serves', cjson.encode(functions))
  return true
end

-- The job that an attempt still holds. If RQ's tools have deleted it, this clears what they left.
local function job_held_by(entry)
  local id, execution, origin = executions.parse(entry)
  local job = jobs.held(id, execution)
  if job then return job end
  if not call('ZSCORE', keys.held .. executions.lease_of(execution), entry) then return nil end
  origin = queues.origin(origin)
  executions.remove({id}, execution, origin)
  executions.unpublish(id, execution)
  executions.revoke(id, execution, origin)
end

-- The attempt's code has stopped.
local function end_lingering(entry)
  local id, execution, origin = executions.parse(entry)
  if call('ZREM', keys.revoked .. executions.lease_of(execution), entry) == 0 then return end
  local fn = queues.origin(origin).fn
  shares.leave_all(id, execution)
  call('SREM', keys.lingering .. fn, id)
  lifecycle.wake_function(fn)
end

-- Crashes and timeouts count against a job only while it gets no further.
local function reset_counts_on_progress(job)
  local state, reached = job.state, call('HLEN', keys.steps .. attachments.records_of(job))
  if reached ~= state.reached then
    state.reached, state.crashes, state.own_crashes, state.timeouts = reached, nil, nil, nil
  end
end

-- The process that ran this job died. `own` says that it ran no other.
function M.crashed(job, cause, own)
  local state = job.state
  lifecycle.vacate(job, cause.message)
  reset_counts_on_progress(job)
  state.crashes = (state.crashes or 0) + 1
  state.own_crashes = (state.own_crashes or 0) + (own and 1 or 0)
  if state.own_crashes >= OWN_CRASHES_TO_FAIL or state.crashes >= CRASHES_TO_FAIL then
    local message = string.format('%s That happened %d times in a row at the same step.', cause.message, state.crashes)
    return forks.give_up(job, cause.result, message)
  end
  state.alone = state.crashes >= CRASHES_TO_RUN_ALONE or nil
  lifecycle.enqueue_first(job, 'crash')
end

local function timed_out(job, result)
  local state, what = job.state, job.origin.forks and 'item' or 'job'
  local message = string.format('The %s ran past its timeout of %g s.', what, job.config.timeout / 1000)
  lifecycle.revoke(job, message)
  reset_counts_on_progress(job)
  state.timeouts = (state.timeouts or 0) + 1
  if state.timeouts > (job.config.retries or 0) then return forks.give_up(job, result, message) end
  lifecycle.schedule(job, now + 1000, 'retry')
end

-- How long Redis has been within reach. A gap in everyone's heartbeats means that it was away.
local function time_since_outage(length)
  local heard, back = unpack(call('HMGET', keys.clock, 'heard', 'back'))
  back = heard and now - heard > math.max(length / 3, 700) and now or tonumber(back) or 0
  call('HSET', keys.clock, 'heard', now, 'back', back)
  return now - back
end

-- Timeouts are judged here and not by maintenance, so that the job of a dead worker resumes instead of timing out.
function M.renew(lease, worker, length, timeout_result)
  local key, held = keys.lease .. lease, keys.held .. lease
  call('ZADD', keys.leases, now + length, lease)
  call('HSET', key, 'worker', worker, 'beat', now, 'length', length)
  call('HSETNX', key, 'since', now)
  -- Work that was done while Redis was away gets a moment to be recorded.
  for _, entry in ipairs(time_since_outage(length) > 1000 and clock.ripe(held, MOST_AT_ONCE) or {}) do
    local job = job_held_by(entry)
    if job then timed_out(job, timeout_result) end
    if batch.is_spent() then break end
  end
  for _, entry in ipairs(call('ZRANDMEMBER', held, MOST_INSPECTED)) do
    local job = job_held_by(entry)
    if job and not job.state.published and now - job.state.started > PUBLISH_AFTER then
      executions.publish(job)
      record.save(job)
    end
  end
  require('parking').inspect(lease)
  local oldest = call('ZRANGE', keys.revoked .. lease, 0, 0, 'WITHSCORES')[2]
  return oldest and now - oldest or 0
end

function M.reclaim(lease, cause)
  local held, revoked, count = keys.held .. lease, keys.revoked .. lease, 0
  stop_serving(lease)
  call('DEL', keys.lease .. lease)
  -- Each goes to the front of its queue, so the latest goes first.
  for _, entry in ipairs(call('ZREVRANGE', held, 0, MOST_AT_ONCE - 1)) do
    local job = job_held_by(entry)
    if job and cause then
      M.crashed(job, cause)
    elseif job then
      lifecycle.vacate(job, 'The worker stopped during a step.')
      lifecycle.enqueue_first(job, 'restart')
    end
    count = count + 1
    if batch.is_spent() then break end
  end
  for _, entry in ipairs(call('ZRANGE', revoked, 0, MOST_AT_ONCE - 1)) do end_lingering(entry) end
  local more = require('parking').forget_all(lease) or call('EXISTS', held) + call('EXISTS', revoked) > 0
  if not more then call('ZREM', keys.leases, lease) end
  return {count = count, more = more}
end

-- After an outage, every worker gets one lease's time to come back.
function M.reclaim_lapsed(length, cause)
  local lease = time_since_outage(length) > length and clock.ripe(keys.leases, 1)[1]
  if lease then M.reclaim(lease, cause) end
  return lease and true
end

function M.release(id, execution, origin, files)
  local entry = executions.entry(id, execution, queues.origin(origin))
  local ended = record.load(id)
  local job = job_held_by(entry) or ended and ended.state.closer and jobs.held(ended.state.closer, execution)
  if job then
    lifecycle.vacate(job)
    lifecycle.enqueue_first(job)
  end
  require('parking').forget(entry)
  end_lingering(entry)
  if files then attachments.abandon_files(files[1], files[2]) end
end

function M.run(commands)
  for _, command in ipairs(commands) do call(unpack(command)) end
end

return M
