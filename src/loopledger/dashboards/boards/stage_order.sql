WITH (
    -- The stages that the project names. Any other goes after the one that usually comes before it.
    SELECT arrayFold(
        (known, pair) -> if(has(known, pair.2) OR pair.2 = '', known, arrayConcat(
            arraySlice(known, 1, indexOf(known, pair.1)), [pair.2], arraySlice(known, indexOf(known, pair.1) + 1))),
        arrayFlatten(groupArray(arrayZip(arrayPopBack(arrayPushFront(names, '')), names))),
        (SELECT JSONExtract(argMax(body, time), 'stages', 'Array(String)') FROM definitions WHERE project = {project}))
    FROM (
        SELECT names FROM (SELECT CAST(stages.name, 'Array(String)') AS names FROM subjects FINAL WHERE {every_kind} LIMIT 5000)
        GROUP BY names ORDER BY count() DESC, names)
) AS stage_order
