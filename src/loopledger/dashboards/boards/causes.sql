(
    -- The view also draws conclusions from variant runs, which is slow. Without any, the recorded cause stands.
    WITH (SELECT count() FROM subjects WHERE project = {project} AND labels['variant'] != '') AS variants
    SELECT time, run_id, iteration_id, cause FROM failures WHERE variants > 0 AND {cohort} AND variant = ''
    UNION ALL
    SELECT time, run_id, iteration_id, if(triage = '', 'harness', triage) FROM subjects FINAL
    WHERE variants = 0 AND {cohort} AND (triage != '' OR (iteration_id != '' AND {abandoned}))
)
