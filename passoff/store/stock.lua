-- Adopting strays: jobs that stock RQ made. Only Python can read their `data`, so that takes two operations.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')
local tally = require('tally')

local call = batch.call
local M = {}

function M.read(id, names, most_bytes)
  local key = keys.job .. id
  if not record.is_stray(id) then return false end
  local origin = queues.origin(call('HGET', key, 'origin'))
  if not queues.is_ours(origin) then return false end
  local fields = {}
  for i, value in ipairs(call('HMGET', key, unpack(names))) do
    if value and value ~= '' then fields[names[i]] = value end
  end
  local size = call('HSTRLEN', key, 'data')
  return {
    fields = fields, data = size <= most_bytes and call('HGET', key, 'data'), size = size,
    meta_size = call('HSTRLEN', key, 'meta'),
    is_damaged = call('HEXISTS', key, 'passoff') == 1 and not record.load_overwritten(id),
  }
end

-- Clears away the earlier job of the same id. Its entry in a list may be the stray's own, so that stays.
local function clear_overwritten(id, status)
  local earlier = record.load_overwritten(id)
  if not earlier then return end
  if earlier.state.status ~= 'queued' and earlier.state.status ~= status then lifecycle.revoke(earlier) end
  copies.changed({id})
  if earlier.state.attached then attachments.delete(attachments.entry(earlier)) end
  call('HDEL', earlier.key, 'passoff:data', 'passoff:error', 'passoff:owner', 'passoff:sender')
  call('DEL', keys.results .. id)
end

local function forget_dependencies(job)
  -- RQ's name for it has two colons.
  local dependencies = keys.job .. ':' .. job.id .. ':dependencies'
  for _, id in ipairs(call('SMEMBERS', dependencies)) do call('SREM', keys.job .. id .. ':dependents', job.id) end
  call('DEL', dependencies)
end

-- Moves the job to its function's own RQ queue, if it is in another.
local function move(job, origin, due)
  lifecycle.vacate(job)
  job.origin = origin
  call('HSET', job.key, 'origin', origin.name)
  if job.state.status == 'queued' then return lifecycle.enqueue(job, job.enqueued_at) end
  lifecycle.schedule(job, due, 'delay')
end

function M.adopt(id, created_at, origin_name, config, refusal, data)
  local key = keys.job .. id
  local status, found_in, created, enqueued_at =
    unpack(call('HMGET', key, 'status', 'origin', 'created_at', 'enqueued_at'))
  if not record.is_stray(id) or created ~= created_at then return false end
  clear_overwritten(id, status)
  -- The earlier job of this id may be in the history alone.
  if copies.has_left() then copies.changed({id}) end
  local since = math.min(math.floor(clock.parse(enqueued_at or created) / 1000), clock.now)
  local state = {attempt = 0, since = since, status = status}
  local job = record.new(id, queues.origin(found_in), config, state, status, created, enqueued_at)
  local origin = queues.origin(origin_name)
  call('HSET', key, 'passoff', config)
  call('PERSIST', key)
  if data then
    -- RQ's own description quotes the form.
    call('HSET', key, 'data', data, 'description', origin.fn)
    attachments.own_files(job)
  end
  queues.register(job.origin)
  queues.register(origin)
  tally.add(origin.fn, 'posted')
  if status == 'canceled' then
    state.status = 'scheduled'
    jobs.find(id)
  elseif refusal then
    forget_dependencies(job)
    lifecycle.vacate(job, refusal.message)
    lifecycle.conclude(job, 'failed', refusal.result, lifecycle.error_of(refusal.message))
  else
    local score = status == 'scheduled' and call('ZSCORE', job.origin.scheduled, id)
    local due = score and clock.milliseconds(tonumber(score)) or since
    state.why = score and 'delay' or nil
    lifecycle.set_stale(job, due)
    if origin == job.origin then record.save(job) else move(job, origin, due) end
  end
  return true
end

return M
