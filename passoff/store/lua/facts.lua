-- The Facts behind a checkup, which store/checkups.py declares. Nothing here writes.
local batch = require('batch')
local clock = require('clock')
local executions = require('executions')
local keys = require('keys')
local queues = require('queues')
local tables = require('tables')

local call = batch.call
local M = {}

-- Passoff writes less. RQ's `save_meta` may write any amount.
local LONGEST_META = 80 * 1024

function M.bounded_meta(meta)
  return meta and #meta <= LONGEST_META and meta
end

M.is_quiet = batch.memoize(function(lease)
  local fields = call('HMGET', keys.lease .. lease, 'beat', 'length')
  return not fields[1] or math.abs(clock.now - fields[1]) > math.max(fields[2] / 4, 1500)
end)

local function watches(filter, queue)
  return (#filter.queues == 0 or tables.contains(filter.queues, queue)) and not tables.contains(filter.ignore, queue)
end

M.is_served = batch.memoize(function(origin)
  for lease, filter in pairs(tables.as_map(call('HGETALL', keys.serves .. origin.fn))) do
    if watches(cjson.decode(filter), origin.queue) and not M.is_quiet(lease) then return true end
  end
  return false
end)

local image_of = batch.memoize(function(fn) return call('HGET', keys.scaler, 'function:' .. fn) end)

local function position(job)
  local own = job.origin
  local ahead = call('LPOS', own.queued, job.id, 'MAXLEN', 500) or queues.count_before(own, job.enqueued_at)
  for _, origin in ipairs(queues.of_queue(own.queue)) do
    if origin.level < own.level then
      ahead = ahead + call('LLEN', origin.queued)
    elseif origin.level == own.level and origin ~= own then
      ahead = ahead + queues.count_before(origin, job.enqueued_at)
    end
  end
  return ahead + 1
end

-- `fields` are the job's meta, data, error and owner. Give `place` if its position is known.
function M.with(job, fields, place)
  local state, origin = job.state, job.origin
  local status = state.status
  local facts = {
    id = job.id, origin = origin.name, config = job.config_text, state = state, created_at = job.created_at,
    meta = M.bounded_meta(fields[1]), data = fields[2] or nil, error = fields[3] or nil, owner = fields[4] or nil,
  }
  if status == 'queued' or status == 'deferred' then
    facts.served, facts.paused = M.is_served(origin), queues.is_paused(origin.queue)
    facts.image = not facts.served and image_of(origin.fn) or nil
    if state.map then
      facts.idle = (call('HGET', keys.map .. job.uid, 'busy') or '0') == '0'
    else
      facts.position = place or position(job)
    end
  elseif status == 'scheduled' then
    facts.due = tonumber(call('ZSCORE', origin.scheduled, job.id)) or clock.now / 1000
  elseif status == 'started' then
    facts.quiet = M.is_quiet(executions.lease_of(state.execution))
  elseif status == 'finished' and not state.result then
    facts.result = M.latest_result(job).return_value
  end
  return facts
end

function M.of(job)
  return M.with(job, call('HMGET', job.key, 'meta', 'passoff:data', 'passoff:error', 'passoff:owner'))
end

function M.latest_result(job)
  local latest = call('XREVRANGE', keys.results .. job.id, '+', '-', 'COUNT', 1)[1]
  return latest and tables.as_map(latest[2]) or {}
end

return M
