-- Files are kept outside Redis. An id is in the trash for as long as it may have files and has no job.
function ops.expect_upload(op)
  call('ZADD', key.trash, now + 86400 * 1000, op.id)
end

function ops.expect_files(op)
  if not write(op) then return false end
  local job = load(op.id)
  job.files = true
  call('HSET', key.job .. op.id, 'passoff', cjson.encode(job))
  return true
end

function ops.output(op)
  return call('HGET', key.steps .. op.id, 'file:' .. op.filename)
end

function ops.trash()
  return ripe(key.trash)
end

function ops.cleared(op)
  call('ZREM', key.trash, op.id)
end
