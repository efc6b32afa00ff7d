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

local OWN_CRASHES_TO_FAIL, CRASHES_TO_FAIL = 3, 20
local MOST_ALONE, NARROWING = 8, 4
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
    state.among = nil
  end
end

-- How many suspects may run beside each other after this crash of `count` jobs, if the job is one by now. Each further
-- crash narrows the search. A kill may well have come from outside, as may the end of a whole worker.
local function narrow(state, kind, count)
  local group = state.among or count
  local is_few = group <= NARROWING * MOST_ALONE
  if state.crashes < ((kind == 'worker' or kind == 'killed' and not is_few) and 3 or 2) then return state.among end
  if kind ~= 'worker' and is_few then return math.min(state.among or MOST_ALONE, MOST_ALONE) end
  return math.ceil(group / NARROWING)
end

-- The process that ran this job died, with `count` jobs in all.
function M.crashed(job, cause, count)
  local state, kind = job.state, cause.kind
  lifecycle.vacate(job, cause.message)
  reset_counts_on_progress(job)
  state.crashes = (state.crashes or 0) + 1
  state.own_crashes = (state.own_crashes or 0) + ((kind == 'own' or state.among == 1) and 1 or 0)
  if state.own_crashes >= OWN_CRASHES_TO_FAIL or state.crashes >= CRASHES_TO_FAIL then
    local message = string.format('%s That happened %d times in a row at the same step.', cause.message, state.crashes)
    local job_error = lifecycle.error_of('Something went wrong on our side, and the job could not be finished.')
    return forks.give_up(job, cause.result, message, job_error)
  end
  state.among = narrow(state, kind, count)
  state.alone = state.among and state.among <= MOST_ALONE or nil
  lifecycle.enqueue_first(job, 'crash')
end

local function timed_out(job, result)
  local state, what, seconds = job.state, job.origin.forks and 'item' or 'job', job.config.timeout / 1000
  local message = string.format('The %s ran past its timeout of %g s.', what, seconds)
  lifecycle.revoke(job, message)
  reset_counts_on_progress(job)
  state.timeouts = (state.timeouts or 0) + 1
  if state.timeouts > (job.config.retries or 0) then
    local job_error = lifecycle.error_of('The job ran past its timeout of {seconds} s.', {seconds = seconds})
    return forks.give_up(job, result, message, job_error)
  end
  lifecycle.schedule(job, now + 1000, 'retry')
end

-- How long Redis has been within reach. A gap in everyone's heartbeats means that it was away, or its clock jumped.
local function time_since_outage(length)
  local heard, back = unpack(call('HMGET', keys.clock, 'heard', 'back'))
  back = heard and math.abs(now - heard) > math.max(length / 3, 700) and now or tonumber(back) or 0
  call('HSET', keys.clock, 'heard', now, 'back', back)
  return now - back
end

-- Timeouts are judged here and not by maintenance, so that the job of a dead worker resumes instead of timing out.
function M.renew(lease, worker, length, timeout_result, siblings)
  local key, held = keys.lease .. lease, keys.held .. lease
  call('ZADD', keys.leases, now + length, lease)
  executions.beat(lease, 'worker', worker, 'length', length, 'siblings', table.concat(siblings, ' '))
  call('HSETNX', key, 'since', now)
  -- Work that was done while Redis was away gets a moment to be recorded.
  local age = executions.age(lease)
  local overdue = time_since_outage(length) > 1000
    and call('ZRANGEBYSCORE', held, '-inf', age, 'LIMIT', 0, MOST_AT_ONCE)
  for _, entry in ipairs(overdue or {}) do
    local job = job_held_by(entry)
    if job then timed_out(job, timeout_result) end
    if batch.is_spent() then break end
  end
  for _, entry in ipairs(call('ZRANDMEMBER', held, MOST_INSPECTED)) do
    local job = job_held_by(entry)
    if job and not job.state.published and math.abs(now - job.state.started) > PUBLISH_AFTER then
      executions.publish(job)
      record.save(job)
    end
  end
  require('parking').inspect(lease)
  local latest = call('ZRANGE', keys.revoked .. lease, -1, -1, 'WITHSCORES')[2]
  return latest and {since = age - latest, live = call('ZCARD', held)} or false
end

function M.reclaim(lease, cause)
  local held, revoked, count = keys.held .. lease, keys.revoked .. lease, 0
  stop_serving(lease)
  call('DEL', keys.lease .. lease)
  local noted = 'reclaiming:' .. lease
  local total = tonumber(call('HGET', keys.clock, noted)) or call('ZCARD', held)
  -- Each goes to the front of its queue, so the latest goes first.
  for _, entry in ipairs(call('ZREVRANGE', held, 0, MOST_AT_ONCE - 1)) do
    local job = job_held_by(entry)
    if job and cause then
      M.crashed(job, cause, total)
    elseif job then
      lifecycle.vacate(job, 'The worker stopped during a step.')
      lifecycle.enqueue_first(job, 'restart')
    end
    count = count + 1
    if batch.is_spent() then break end
  end
  for _, entry in ipairs(call('ZRANGE', revoked, 0, MOST_AT_ONCE - 1)) do end_lingering(entry) end
  local more = require('parking').forget_all(lease) or call('EXISTS', held) + call('EXISTS', revoked) > 0
  if more then
    call('HSET', keys.clock, noted, total)
  else
    call('HDEL', keys.clock, noted)
    call('ZREM', keys.leases, lease)
  end
  return {count = count, more = more}
end

-- A lease whose last beat was before the clock jumped back.
local function left_in_the_future()
  local lease, lapses = unpack(call('ZRANGE', keys.leases, -1, -1, 'WITHSCORES'))
  return lease and lapses - (call('HGET', keys.lease .. lease, 'length') or 0) > now + 1000 and lease
end

-- After an outage, every worker gets one lease's time to come back.
function M.reclaim_lapsed(length, cause)
  local lease = time_since_outage(length) > length and (clock.ripe(keys.leases, 1)[1] or left_in_the_future())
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
  local closer = ended and ended.state.closer and record.load(ended.state.closer)
  if closer then require('parking').forget(executions.entry(closer.id, execution, closer.origin)) end
  end_lingering(entry)
  if files then attachments.abandon_files(files[1], files[2]) end
end

function M.run(commands)
  for _, command in ipairs(commands) do call(unpack(command)) end
end

return M
