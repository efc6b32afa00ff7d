-- Deleting a job on request, with all that it has in Redis.
local attachments = require('attachments')
local batch = require('batch')
local copies = require('copies')
local forks = require('forks')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')

local call = batch.call
local M = {}

local MOST_PAGES = 20

-- Its ended forks and closers, which would otherwise last up to a minute more.
local function delete_helpers(job)
  local origin = queues.origin(job.origin.name .. '.forks')
  for _, status in ipairs({'finished', 'failed', 'canceled'}) do
    local cursor = '0'
    for _ = 1, MOST_PAGES do
      local page = call('ZSCAN', origin[status], cursor, 'MATCH', job.uid .. '-*', 'COUNT', 1000)
      for i = 1, #page[2], 2 do
        local helper = record.load(page[2][i])
        call('ZREM', origin[status], page[2][i])
        if helper then record.delete(helper) end
        if helper and helper.state.attached then attachments.delete(attachments.entry(helper)) end
      end
      cursor = page[1]
      if cursor == '0' then break end
      batch.spend(200)
    end
  end
end

-- A lease names the jobs of its last claim, in case that is sent again.
local last_claims = batch.memoize(function()
  local claims = {}
  for _, lease in ipairs(call('ZRANGE', keys.leases, 0, -1)) do
    claims[#claims + 1] = {keys.lease .. lease, call('HGET', keys.lease .. lease, 'claimed') or ''}
  end
  return claims
end)

local function forget_claims(job)
  for _, claim in ipairs(last_claims(true)) do
    if string.find(claim[2], job.id, 1, true) or string.find(claim[2], job.uid, 1, true) then
      local claimed = call('HGET', claim[1], 'claimed')
      local function drop(id) return (id == job.id or string.sub(id, 1, #job.uid) == job.uid) and '' or nil end
      if claimed then call('HSET', claim[1], 'claimed', (string.gsub(claimed, '%S+', drop))) end
    end
  end
end

-- A job that has not ended is canceled first, and one that is closing is left to finish that.
function M.delete(id)
  local job, missing = jobs.asked_for(id)
  if not job and missing ~= 'left' then return missing end
  batch.override_full()
  if not job then return call('ZADD', keys.uncopied, 0, id) and 'left' end
  if not record.ENDED[job.state.status] then
    lifecycle.revoke(job, 'Canceled, to be deleted.')
    forks.abort(job, 'canceled')
  end
  if job.state.closer then return 'closing' end
  if job.config.callback then require('callbacks').drop_all(job) end
  if job.state.attached then delete_helpers(job) end
  local last_tick = 'cron:' .. job.origin.fn
  if call('HGET', keys.clock, last_tick) == id then call('HDEL', keys.clock, last_tick) end
  forget_claims(job)
  lifecycle.vacate(job)
  record.delete(job)
  attachments.delete(attachments.entry(job))
  if copies.history_id() then call('ZADD', keys.uncopied, 0, id) end
  return {uid = job.uid}
end

return M
