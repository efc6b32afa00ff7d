-- What the scaler reads and reports.
function ops.demand(op)
  local waiting = {}
  local function add(fn, kind, count)
    waiting[fn] = waiting[fn] or {jobs = 0, forks = 0}
    waiting[fn][kind] = waiting[fn][kind] + count
  end
  for _, line in ipairs(all_lines()) do
    local depth = is_paused(line.queue) and 0 or call('ZCARD', key.line .. line.name)
    add(line.fn, line.forks and 'forks' or 'jobs', depth)
  end
  for _, id in ipairs(call('ZRANGEBYSCORE', key.due, '-inf', now + op.lead, 'LIMIT', 0, 1000)) do
    local job = load(id)
    if job and not is_paused(job.queue) then add(job.fn, job.parent and 'forks' or 'jobs', 1) end
  end
  for _, fn in ipairs(call('ZRANGEBYSCORE', key.cron, '-inf', now + op.lead)) do add(fn, 'jobs', 1) end
  local started, busy = {}, {}
  for _, fn in ipairs(call('HKEYS', key.catalog)) do
    started[fn], busy[fn] = tonumber(call('HGET', key.totals, fn .. ' started')) or 0, running(fn)
  end
  return {waiting = waiting, holders = all_holders(), started = started, running = busy}
end

function ops.report_images(op)
  call('DEL', key.scaler)
  call('HSET', key.scaler, 'images', op.images, unpack(as_flat(op.functions)))
  call('PEXPIRE', key.scaler, 15000)
end
