-- The catalog: what workers tell gateways about their functions.
function ops.publish(op)
  call('SET', key.format, FORMAT, 'NX')
  for name, spec in pairs(op.specs) do call(op.replace and 'HSET' or 'HSETNX', key.catalog, name, spec) end
  announce(channel.changes, 'catalog')
end

function ops.catalog()
  return call('HVALS', key.catalog)
end

function ops.ping()
  return true
end
