-- The catalog: what workers tell gateways about their functions.
local function load_folder(name)
  return cjson.decode(call('HGET', key.folders, name) or '{}')
end

-- `folders` lists all the functions of each folder that was imported.
function ops.publish(op)
  call('SET', key.format, FORMAT, 'NX')
  for _, spec in ipairs(op.specs) do
    if op.replace or call('HEXISTS', key.catalog, spec.name) == 0 then
      call('HSET', key.catalog, spec.name, spec.json)
      call('HSET', key.homes, spec.name, spec.folder)
      set_cron(spec.name, spec.tick)
    end
  end
  for name, functions in pairs(op.folders) do
    local folder = load_folder(name)
    folder.functions, folder.changed, folder.gone = functions, now, nil
    call('HSET', key.folders, name, cjson.encode(folder))
  end
  announce(channel.changes, 'catalog')
end

-- From whoever sees an app's whole functions folder. One that it has never seen may be another machine's.
function ops.see_folders(op)
  for _, name in ipairs(op.names) do call('HSETNX', key.folders, name, '{}') end
  for name, state in pairs(as_map(call('HGETALL', key.folders))) do
    local folder, here = cjson.decode(state), contains(op.names, name)
    local gone = (folder.seen and not here) or nil
    if gone ~= folder.gone or (here and not folder.seen) then
      folder.seen, folder.gone, folder.changed = true, gone, now
      call('HSET', key.folders, name, cjson.encode(folder))
    end
  end
end

local function retire(fn, result)
  if call('HDEL', key.catalog, fn) == 1 then announce(channel.changes, 'catalog') end
  set_cron(fn, nil)
  call('HDEL', key.clock, 'cron:' .. fn)
  local left = call('ZCARD', index(fn, 'started'))
  for _, status in ipairs({'deferred', 'queued', 'scheduled'}) do
    for _, id in ipairs(call('ZRANGE', index(fn, status), 0, 499)) do
      local job = load(id)
      call('ZREM', index(fn, status), id)
      if job then
        vacate(job)
        abort(job, 'failed', result, problem_of('This function has been removed, so the job cannot run.'))
      end
    end
    left = left + call('ZCARD', index(fn, status))
  end
  if left == 0 then call('HDEL', key.homes, fn) end
end

-- A function is removed once its folder has gone, or has been imported without it, and no worker serves it any more.
-- The wait lets a folder vanish for a moment, as in a checkout.
local function retire_removed(op)
  for fn, home in pairs(as_map(call('HGETALL', key.homes))) do
    local folder = once('folder ' .. home, function() return load_folder(home) end)
    local is_missing = folder.gone or (folder.functions and not contains(folder.functions, fn))
    local is_over = is_missing and now - folder.changed > op.lease and call('EXISTS', key.serves .. fn) == 0
    if is_over or call('HEXISTS', key.catalog, fn) == 0 then retire(fn, op.removal) end
  end
end

function ops.catalog()
  return call('HVALS', key.catalog)
end

function ops.is_published(op)
  return call('HEXISTS', key.catalog, op.name) == 1
end

function ops.ping()
  return true
end
