-- The budgets of an address that posts without the token. A `sender` is as store/posting.py declares it.
--
-- Bytes are counted as time. The whole budget is worth one `window`, an address may owe that much, and its debt runs
-- down with the clock. So it never has more than twice its budget stored, and a light user's key is gone in seconds.
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local keys = require('keys')
local room = require('room')

local call, now = batch.call, clock.now
local M = {}

local SHARE_OF_REDIS, SHARE_OF_BACKLOG = 1 / 20, 1 / 10
local RECORD, LARGEST_WAITING = 4096, 20 * 1024

local function debt_key(sender)
  return keys.debt .. sender.window .. ':' .. sender.address
end

local function debt_of(sender)
  return math.max((tonumber(call('GET', debt_key(sender))) or 0) - now, 0)
end

function M.add_debt(sender, amount)
  local paid_off = now + math.min(debt_of(sender) + amount, 10 * sender.window)
  if paid_off <= now then return call('DEL', debt_key(sender)) end
  call('SET', debt_key(sender), paid_off, 'PXAT', paid_off)
end

-- What is in Redis counts for little while it can leave for a history. Returns the debt that was added.
function M.charge(sender, in_redis, in_files)
  if sender.bytes == 0 then return 0 end
  local share = (in_redis + in_files) / sender.bytes
  if not copies.history_id() or room.is_past(room.FILLING) then
    share = math.max(share, in_redis / (room.size() * SHARE_OF_REDIS))
  end
  local amount = math.ceil(math.min(share, 1) * sender.window)
  M.add_debt(sender, amount)
  return amount
end

local function over_rate(sender)
  if sender.rate == 0 then return end
  local counter = keys.rate .. sender.address
  local posts = call('INCR', counter)
  if posts == 1 then call('PEXPIRE', counter, 60000) end
  if posts > sender.rate then return {refused = 'rate', wait = call('PTTL', counter)} end
end

local function over_bytes(sender)
  local excess = sender.bytes > 0 and debt_of(sender) - sender.window or -1
  if excess >= 0 then return {refused = 'bytes', wait = excess + 1} end
end

local function over_jobs(sender, backlog)
  if sender.jobs == 0 then return end
  local key = keys.unfinished .. sender.address
  local most = math.min(sender.jobs, backlog * SHARE_OF_BACKLOG, room.size() * SHARE_OF_REDIS / LARGEST_WAITING)
  if call('SCARD', key) < most then return end
  -- RQ's tools may have ended or deleted some.
  for _, id in ipairs(call('SRANDMEMBER', key, 20)) do
    if not require('jobs').find(id) then call('SREM', key, id) end
  end
  if call('SCARD', key) >= most then return {refused = 'jobs', wait = 10000} end
end

-- A post that `has_reserved` has been through this before its body was read.
function M.refusal(sender, backlog)
  return not sender.has_reserved and (over_rate(sender) or over_bytes(sender)) or over_jobs(sender, backlog)
end

function M.accepted(sender, job, in_redis, in_files)
  M.charge(sender, RECORD + in_redis, in_files)
  local key = keys.unfinished .. sender.address
  call('SADD', key, job.id)
  call('PEXPIRE', key, sender.window)
  local kept = {address = sender.address, window = sender.window, bytes = sender.bytes}
  call('HSET', job.key, 'passoff:sender', cmsgpack.pack(kept))
end

-- The jobs count as unfinished no longer, and what they have stored is charged.
function M.ended(job)
  local state = job.state
  local in_files = (state.spilled or 0) + tonumber(string.match(state.result or '0', '%d+$'))
  for _, id in ipairs(job.ids) do
    local packed = call('HGET', keys.job .. id, 'passoff:sender')
    if packed then
      local sender = cmsgpack.unpack(packed)
      call('HDEL', keys.job .. id, 'passoff:sender')
      call('SREM', keys.unfinished .. sender.address, id)
      local in_redis = (state.inline or 0) + (call('MEMORY', 'USAGE', keys.results .. id) or 0)
      if state.attached then
        batch.flush()
        in_redis = in_redis + (call('MEMORY', 'USAGE', keys.log .. id) or 0)
      end
      M.charge(sender, in_redis, in_files)
    end
  end
end

return M
