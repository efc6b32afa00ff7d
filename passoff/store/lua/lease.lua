-- Leases. A holder has one, for all its jobs, and its worker's parent process renews it.
local CRASHES_TO_RUN_ALONE, OWN_CRASHES_TO_FAIL, CRASHES_TO_FAIL = 2, 3, 12

local function stop_serving(holder)
  local serves = call('HGET', key.holder .. holder, 'serves')
  if not serves then return end
  for _, fn in ipairs(cjson.decode(serves)) do call('HDEL', key.serves .. fn, holder) end
  call('HDEL', key.holder .. holder, 'serves')
end

local function release(holder, entry)
  if call('ZREM', key.revoked .. holder, entry) == 0 then return end
  local id, execution, fn = string.match(entry, '^(%S+) (%S+) (%S+)$')
  leave_all_limits(id, execution)
  call('SREM', key.lingering .. fn, id)
  announce(channel.wake, 'work')
end

-- Crashes and timeouts count against a job only while it gets no further.
local function forgive_if_further(job)
  local reached = call('HLEN', key.steps .. job.id)
  if reached ~= job.reached then
    job.reached, job.crashes, job.own_crashes, job.timeouts = reached, nil, nil, nil
  end
end

-- The process that ran this job died. `own` says that it ran no other.
local function crashed(job, cause, own)
  vacate(job)
  forgive_if_further(job)
  job.crashes = (job.crashes or 0) + 1
  job.own_crashes = (job.own_crashes or 0) + (own and 1 or 0)
  note(job, cause.message)
  if job.own_crashes >= OWN_CRASHES_TO_FAIL or job.crashes >= CRASHES_TO_FAIL then
    local message = string.format('%s That happened %d times in a row at the same step.', cause.message, job.crashes)
    return give_up(job, cause.result, message)
  end
  job.alone = job.crashes >= CRASHES_TO_RUN_ALONE or nil
  enqueue(job, 'crash')
end

-- Ends a lease. With no `cause` the holder stopped on purpose, and its jobs are not suspected.
local function bury(holder, cause)
  for _, id in ipairs(call('ZRANGE', key.held .. holder, 0, -1)) do
    local job = load(id)
    if job and job.holder == holder then
      if cause then
        crashed(job, cause)
      else
        vacate(job)
        note(job, 'The worker stopped during a step.')
        enqueue(job, 'restart')
      end
    end
  end
  for _, entry in ipairs(call('ZRANGE', key.revoked .. holder, 0, -1)) do release(holder, entry) end
  stop_serving(holder)
  call('DEL', key.holder .. holder, key.held .. holder)
  call('ZREM', key.leases, holder)
end

local function timed_out(job, result)
  local message = string.format('The %s ran past its timeout of %g s.', job.parent and 'item' or 'job', job.timeout / 1000)
  revoke(job)
  forgive_if_further(job)
  job.timeouts = (job.timeouts or 0) + 1
  note(job, message)
  if job.timeouts > job.retries then return give_up(job, result, message) end
  schedule(job, now + 1000, 'retry')
end

-- How long Redis has been within reach. A gap in the heartbeats and sweeps of everyone means that it was away.
local function time_since_outage(lease)
  local clock = call('HMGET', key.clock, 'heard', 'back')
  local back = tonumber(clock[2]) or 0
  if clock[1] and now - clock[1] > math.max(lease / 3, 700) then back = now end
  call('HSET', key.clock, 'heard', now, 'back', back)
  return now - back
end

-- Returns for how long the holder has kept an attempt that was taken from it.
-- Timeouts are judged here and not by `sweep`, so that the job of a dead worker resumes instead of timing out.
function ops.renew(op)
  call('ZADD', key.leases, now + op.lease, op.holder)
  call('HSET', key.holder .. op.holder, 'worker', op.worker, 'beat', now, 'lease', op.lease)
  call('HSETNX', key.holder .. op.holder, 'since', now)
  -- Work that was done while Redis was away gets a moment to be recorded.
  for _, id in ipairs(time_since_outage(op.lease) > 1000 and ripe(key.held .. op.holder) or {}) do
    local job = load(id)
    call('ZREM', key.held .. op.holder, id)
    if job and job.holder == op.holder then timed_out(job, op.timeout_result) end
  end
  local oldest = call('ZRANGE', key.revoked .. op.holder, 0, 0, 'WITHSCORES')[2]
  return oldest and now - oldest or 0
end

function ops.bury(op)
  local held = call('ZCARD', key.held .. op.holder)
  bury(op.holder, op.cause)
  return held
end

function ops.release(op)
  release(op.holder, table.concat({op.id, op.execution, op.fn}, ' '))
  -- Only RQ's own tools take a job from an attempt without moving it.
  local job = load(op.id)
  if not job then
    call('ZREM', key.held .. op.holder, op.id)
    call('ZREM', index(op.fn, 'started'), op.id)
    vanished(op.id)
  elseif job.execution == op.execution then
    vacate(job)
    if not ends_if_canceled_in_rq(job) then enqueue(job) end
  end
end

-- Runs commands that RQ's own methods put in a pipeline.
function ops.run(op)
  for _, command in ipairs(op.commands) do call(unpack(command)) end
end
