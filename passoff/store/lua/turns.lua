-- `per_owner`: only so many of one owner's jobs are in line or running. The others are scheduled, and called early.
--
-- RQ's tools can delete a job that has a turn, and tell nobody. So each job aside looks for itself now and then:
-- the first every few seconds, and the others less often the further back they are.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')
local lifecycle = require('lifecycle')
local record = require('record')

local call, now = batch.call, clock.now
local M = {}

local FIRST_LOOKS_IN, LAST_LOOKS_IN = 5000, 3600 * 1000
local MOST_CHECKED, MOST_DROPPED, OUTLASTS = 20, 500, 30 * 86400 * 1000
local HAS_TURN = {queued = true, started = true, deferred = true}

local function keys_of(job)
  local who = job.origin.fn .. ':' .. job.config.turns.of
  return keys.having_turn .. who, keys.aside .. who
end

local function is_aside(job)
  return job and job.state.status == 'scheduled' and job.state.why == 'aside' and job.rq_status == 'scheduled'
end

local function drop_the_gone(having)
  for _, id in ipairs(call('SRANDMEMBER', having, MOST_CHECKED)) do
    local job = record.load(id)
    if not (job and HAS_TURN[job.state.status] and HAS_TURN[job.rq_status]) then call('SREM', having, id) end
  end
end

local function first_aside(aside)
  for _ = 1, MOST_DROPPED do
    local id = call('ZRANGE', aside, 0, 0)[1]
    local job = id and record.load(id)
    if not id or is_aside(job) then return job end
    call('ZREM', aside, id)
  end
end

local function have_first_look_soon(aside)
  local first = first_aside(aside)
  if first then batch.defer('ZADD', first.origin.scheduled, clock.seconds(now + FIRST_LOOKS_IN), first.id) end
end

-- For a job on its way into line. Without a turn, it is set aside, with any further fields and values.
function M.take(job, ...)
  local having, aside = keys_of(job)
  local most = job.config.turns.most
  if job.state.why == 'aside' and call('SCARD', having) >= most then drop_the_gone(having) end
  if call('SISMEMBER', having, job.id) == 1 or call('SCARD', having) < most then
    call('SADD', having, job.id)
    call('PEXPIRE', having, OUTLASTS)
    if call('ZREM', aside, job.id) == 1 then have_first_look_soon(aside) end
    return true
  end
  call('ZADD', aside, clock.parse(job.created_at), job.id)
  call('PEXPIRE', aside, OUTLASTS)
  local wait = math.min(FIRST_LOOKS_IN * (call('ZRANK', aside, job.id) + 1), LAST_LOOKS_IN)
  lifecycle.schedule(job, now + wait, 'aside', ...)
end

-- For a job that has ended, or waits for a time.
function M.leave(job)
  local having, aside = keys_of(job)
  if call('ZREM', aside, job.id) == 1 then have_first_look_soon(aside) end
  local first = call('SREM', having, job.id) == 1 and first_aside(aside)
  if first then
    lifecycle.vacate(first)
    lifecycle.enqueue(first)
  end
end

return M
