-- The catalog: what workers tell gateways about their functions.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')
local tables = require('tables')

local call, now = batch.call, clock.now
local M = {}

local MOST_ENDED = 200

local function load_folder(name)
  return cjson.decode(call('HGET', keys.folders, name) or '{}')
end

-- A tick that is due stays due, and one that has gone by is not set again.
local function set_cron(fn, first)
  local at = tonumber(call('ZSCORE', keys.cron, fn))
  if not first then
    call('ZREM', keys.cron, fn)
  elseif not at or (at > now and first > now) then
    call('ZADD', keys.cron, first, fn)
  end
end

function M.publish(entry, replace)
  local fn = entry.name
  call('SET', keys.format, ARGV[1], 'NX')
  if not replace and call('HEXISTS', keys.catalog, fn) == 1 then return end
  call('HSET', keys.catalog, fn, entry.json)
  call('HSET', keys.homes, fn, entry.folder)
  if entry.queue == fn then call('HDEL', keys.inboxes, fn) else call('HSET', keys.inboxes, fn, entry.queue) end
  set_cron(fn, entry.tick)
  batch.announce(keys.changes, '!catalog')
end

function M.set_folder(name, functions)
  local folder = load_folder(name)
  folder.functions, folder.changed, folder.gone = functions, now, nil
  call('HSET', keys.folders, name, cjson.encode(folder))
end

-- From whoever sees an app's whole functions folder. One that it has never seen may be another machine's.
function M.see_folders(names)
  for _, name in ipairs(names) do call('HSETNX', keys.folders, name, '{}') end
  for name, state in pairs(tables.as_map(call('HGETALL', keys.folders))) do
    local folder, here = cjson.decode(state), tables.contains(names, name)
    local gone = (folder.seen and not here) or nil
    if gone ~= folder.gone or (here and not folder.seen) then
      folder.seen, folder.gone, folder.changed = true, gone, now
      call('HSET', keys.folders, name, cjson.encode(folder))
    end
  end
end

local function retire(fn, result, strays)
  local jobs, lifecycle = require('jobs'), require('lifecycle')
  if call('HDEL', keys.catalog, fn) == 1 then batch.announce(keys.changes, '!catalog') end
  set_cron(fn, nil)
  call('HDEL', keys.clock, 'cron:' .. fn)
  call('HDEL', keys.inboxes, fn)
  local function fail(job)
    lifecycle.vacate(job)
    local job_error = lifecycle.error_of('This function has been removed, so the job cannot run.')
    require('forks').abort(job, 'failed', result, job_error)
  end
  local left = 0
  for _, origin in ipairs(require('queues').of_function(fn)) do
    if not batch.is_spent() then
      jobs.each(origin, 'deferred', call('ZRANGE', origin.deferred, 0, MOST_ENDED), strays, fail)
      jobs.each(origin, 'queued', call('LRANGE', origin.queued, 0, MOST_ENDED), strays, fail)
      jobs.each(origin, 'scheduled', call('ZRANGE', origin.scheduled, 0, MOST_ENDED), strays, fail)
    end
    batch.flush()
    left = left + call('EXISTS', origin.deferred, origin.queued, origin.scheduled, origin.started)
  end
  if left == 0 then call('HDEL', keys.homes, fn) end
end

-- A function is removed once its folder has gone, or has been imported without it, and no worker serves it any more.
-- The wait lets a folder vanish for a moment, as in a checkout.
function M.retire_removed(wait, result)
  local folder_of, strays = batch.memoize(load_folder), {}
  for fn, home in pairs(tables.as_map(call('HGETALL', keys.homes))) do
    local folder = folder_of(home)
    local is_missing = folder.gone or (folder.functions and not tables.contains(folder.functions, fn))
    local is_over = is_missing and now - folder.changed > wait and call('EXISTS', keys.serves .. fn) == 0
    if is_over or call('HEXISTS', keys.catalog, fn) == 0 then retire(fn, result, strays) end
  end
  return strays
end

function M.names()
  return call('HKEYS', keys.catalog)
end

function M.read(name)
  return call('HGET', keys.catalog, name)
end

function M.is_published(name)
  return call('HEXISTS', keys.catalog, name) == 1
end

return M
