-- Upkeep. There is no leader: any worker or gateway may do it, and doing it twice is harmless.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local forks = require('forks')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')

local call, now = batch.call, clock.now
local M = {}

local MOST, MOST_AUDITED, MOST_PARENTS, MOST_SAMPLED = 200, 500, 20, 100

function M.take_turn(service, interval)
  local last = tonumber(call('HGET', keys.clock, service)) or 0
  if math.abs(now - last) < interval then return false end
  -- Not if Redis is full, since maintenance is what frees it.
  redis.pcall('HSET', keys.clock, service, now)
  return true
end

local function job_of(entry)
  local uid, id = attachments.parse(entry)
  local job = jobs.find(id)
  return job and job.uid == uid and job
end

-- Calls `visit` for the entries whose time has come. Returns whether there may be more.
local function each_ripe(key, visit)
  local entries = clock.ripe(key, MOST)
  for _, entry in ipairs(entries) do
    visit(entry, job_of(entry))
    if batch.is_spent() then return true end
  end
  return #entries == MOST
end

function M.delete_expired()
  return each_ripe(keys.attached, function(entry, job)
    local is_busy = job and (job.state.closer or not record.ENDED[job.state.status])
    if is_busy then return call('ZADD', keys.attached, '+inf', entry) end
    if job and job.state.since + record.keep(job) > now then return lifecycle.file_ended(job) end
    if job then
      lifecycle.vacate(job)
      record.delete(job)
    end
    attachments.delete(entry)
  end)
end

function M.skip_stale()
  return each_ripe(keys.stale, function(entry, job)
    if job and job.state.stale then lifecycle.skip_as_stale(job) else call('ZREM', keys.stale, entry) end
  end)
end

-- Goes round the jobs that have attachments, a slice at a time, for those that RQ's tools have deleted.
function M.clear_deleted()
  local cursor = call('HGET', keys.clock, 'audit') or '0'
  local page = call('ZSCAN', keys.attached, cursor, 'COUNT', MOST_AUDITED)
  local plain, hashes, suspects = {}, {}, {}
  for i = 1, #page[2], 2 do
    local entry = page[2][i]
    -- An id that its caller chose may be in use again, by another job.
    local list = string.find(entry, ' ', 1, true) and suspects or plain
    list[#list + 1] = entry
  end
  for i, id in ipairs(plain) do hashes[i] = keys.job .. id end
  batch.flush()
  if #hashes > 0 and call('EXISTS', unpack(hashes)) < #hashes then
    for _, entry in ipairs(plain) do suspects[#suspects + 1] = entry end
  end
  local found = false
  for _, entry in ipairs(suspects) do
    if not job_of(entry) then
      attachments.delete(entry)
      found = true
    end
  end
  if page[1] ~= cursor then call('HSET', keys.clock, 'audit', page[1]) end
  return found
end

local function tend(origin, strays)
  local seconds = clock.seconds(now)
  jobs.promote(origin, strays)
  local head = call('LINDEX', origin.queued, 0)
  if head and record.is_stray(head) then
    jobs.each(origin, 'queued', call('LRANGE', origin.queued, 0, MOST - 1), strays, function() end)
  end
  -- Until it is adopted, a job from `enqueue_in` can expire by its `ttl`. RQ's scores are whole seconds.
  local sample = call('ZRANDMEMBER', origin.scheduled, MOST_SAMPLED, 'WITHSCORES')
  for i = 1, #sample, 2 do
    if sample[i + 1] % 1 == 0 and record.is_stray(sample[i]) then strays[#strays + 1] = sample[i] end
  end
  jobs.each(origin, 'deferred', call('ZRANDMEMBER', origin.deferred, MOST_PARENTS), strays, function(parent)
    if forks.has_lost_a_fork(parent) then
      lifecycle.vacate(parent, 'One of its forks was deleted.')
      forks.abort(parent, 'canceled')
    end
  end)
  -- RQ files a job that it cancels under the time of the cancel, so those come first.
  local canceled = call('ZRANGEBYSCORE', origin.canceled, '-inf', seconds, 'LIMIT', 0, MOST)
  jobs.each(origin, 'canceled', canceled, strays, lifecycle.file_ended)
  for _, key in ipairs({origin.finished, origin.failed}) do
    local over = math.min(call('ZCOUNT', key, 0, seconds), 50 * MOST)
    if over > 0 then batch.spend(call('ZREMRANGEBYRANK', key, 0, over - 1) / 5) end
  end
  local skipped = call('ZRANGEBYSCORE', origin.skipped, queues.MILLISECONDS, now, 'LIMIT', 0, MOST)
  for _, id in ipairs(skipped) do batch.defer('ZREM', origin.skipped, id) end
end

-- `Queue.delete()` takes a queue off RQ's list, whatever is still in its registries.
local function relist_or_forget(origin)
  if call('EXISTS', origin.queued, origin.scheduled, origin.started, origin.deferred) > 0 then
    queues.register(origin)
  elseif call('EXISTS', origin.finished, origin.failed, origin.canceled) == 0 then
    queues.unregister(origin)
  end
end

function M.list_origins()
  batch.flush()
  for _, key in ipairs(call('SDIFF', keys.queues, keys.origins)) do
    local origin = queues.origin_of_key(key)
    if queues.is_ours(origin) then queues.register(origin) end
  end
  for _, key in ipairs(call('SDIFF', keys.origins, keys.queues)) do relist_or_forget(queues.origin_of_key(key)) end
  return call('SMEMBERS', keys.origins)
end

-- Returns how many of the origins it got through.
function M.tend_origins(queue_keys)
  local strays, done = {}, 0
  for i = 1, #queue_keys do
    tend(queues.origin_of_key(queue_keys[i]), strays)
    done = i
    if batch.is_spent() or #strays >= MOST then break end
  end
  return {done = done, strays = strays}
end

return M
