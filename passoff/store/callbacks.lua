-- Callbacks. Each holds its own copy of the checkup's facts, so it outlasts a retry of its job, and `keep`.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local facts = require('facts')
local keys = require('keys')
local record = require('record')
local tables = require('tables')

local call, now = batch.call, clock.now
local M = {}

local LIFE = 2 * 86400 * 1000

function M.pending(job)
  local names = {}
  for _, name in ipairs(attachments.listed(job.uid, 'callbacks')) do
    if call('EXISTS', keys.callback .. name) == 1 then names[#names + 1] = name end
  end
  return names
end

function M.drop_all(job)
  for _, name in ipairs(M.pending(job)) do
    call('DEL', keys.callback .. name)
    call('ZREM', keys.callbacks, name)
  end
  call('DEL', keys.pinned .. job.uid)
end

-- For a job that has just ended.
function M.add(job)
  local name = job.id .. '-' .. call('HINCRBY', keys.clock, 'ticket', 1)
  call('HSET', keys.callback .. name, 'url', job.config.callback, 'facts', cmsgpack.pack(facts.of(job)))
  call('PEXPIRE', keys.callback .. name, LIFE)
  call('ZADD', keys.callbacks, now, name)
  call('HSET', keys.steps .. job.uid, 'callbacks', table.concat({name, unpack(M.pending(job))}, ' '))
  if job.state.result then call('SET', keys.pinned .. job.uid, name, 'PX', LIFE) end
  batch.announce(keys.changes, '!callbacks')
end

-- With no gateway to take them, their entries would stay for good.
function M.forget_old()
  call('ZREMRANGEBYSCORE', keys.callbacks, '-inf', now - LIFE)
end

-- Each falls due again after `lease`, in case its sender dies.
function M.take(room, lease)
  local taken, size = {}, 0
  for _, name in ipairs(clock.ripe(keys.callbacks, room)) do
    local url, packed, tries = unpack(call('HMGET', keys.callback .. name, 'url', 'facts', 'tries'))
    if url then
      call('ZADD', keys.callbacks, now + lease, name)
      taken[#taken + 1] = {name = name, url = url, facts = cmsgpack.unpack(packed), tries = tonumber(tries) or 0}
      size = size + #packed
      if size > tables.PAGE then break end
    else
      call('ZREM', keys.callbacks, name)
    end
  end
  return taken
end

function M.record_try(name, id, tries, note, wait)
  local callback = keys.callback .. name
  if call('EXISTS', callback) == 0 or (tonumber(call('HGET', callback, 'tries')) or 0) >= tries then return end
  if wait then
    call('HSET', callback, 'tries', tries)
    call('ZADD', keys.callbacks, now + wait, name)
  else
    call('DEL', callback)
    call('ZREM', keys.callbacks, name)
    if call('GET', keys.pinned .. id) == name then call('DEL', keys.pinned .. id) end
  end
  local job = record.load(id)
  if job and job.state.attached then attachments.note(job, note) end
end

return M
