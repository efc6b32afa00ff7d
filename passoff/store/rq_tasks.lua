-- Plain RQ tasks, in the queues that a worker serves with `--rq`. Nothing here writes, or returns a pickle.
local batch = require('batch')
local keys = require('keys')
local queues = require('queues')

local call = batch.call
local M = {}

local STATUSES = {'started', 'queued', 'scheduled', 'deferred', 'failed', 'finished', 'canceled'}
local LONGEST_NAME = 200

function M.look(id)
  local status, origin, created_at, started_at, ended_at, description, view = unpack(call('HMGET', keys.job .. id,
    'status', 'origin', 'created_at', 'started_at', 'ended_at', 'description', 'passoff:view'))
  if not (status and origin and created_at) or call('SISMEMBER', keys.rq_queues, origin) == 0 then return false end
  -- The rest of RQ's description quotes the arguments.
  local name = string.match(string.sub(description or '', 1, LONGEST_NAME), '^([%w_.]+)%(')
  return {
    id = id, status = status, name = name or origin, created_at = created_at, view = view or '{}',
    changed_at = ended_at ~= '' and ended_at or started_at ~= '' and started_at or created_at,
  }
end

function M.overview(most)
  local found = {}
  for _, name in ipairs(call('SMEMBERS', keys.rq_queues)) do
    local origin, counts, ids = queues.origin(name), {}, {}
    for _, status in ipairs(STATUSES) do
      local key, is_list = origin[status], status == 'queued'
      counts[status] = call(is_list and 'LLEN' or 'ZCARD', key)
      -- An entry of the started registry ends in its execution's id.
      for _, entry in ipairs(call(is_list and 'LRANGE' or 'ZREVRANGE', key, 0, most - 1)) do
        ids[#ids + 1] = string.match(entry, '^[^:]*')
      end
    end
    found[#found + 1] = {name = name, counts = counts, ids = ids}
  end
  return found
end

return M
