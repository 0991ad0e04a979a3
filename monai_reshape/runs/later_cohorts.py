"""Labelled cases that come after training: reading them as a run's task, and leaving out whom the run has seen."""

from monai_reshape.cohorts import Cohort, read_cohort
from monai_reshape.cohorts.identities import find_seen
from monai_reshape.errors import InputError, count
from monai_reshape.options import TABLE_OPTIONS, Options
from monai_reshape.runs.predictor import Predictor

BREAST_OPTIONS = ("laterality_column", "view_column", "exam_column")
IDS_NOT_COMPARED = "Patient ids could not be compared with those of training; make sure that these are other people."


def read_later_cohort(predictor: Predictor, options: Options) -> Cohort:
    """Return the cases that `options` name. The run's own table is read as it was in training."""
    run, task = predictor.record.options, predictor.task
    if task.unit != "row":
        options.require(dataset_dir="the folder that holds the images")
    elif run.labels or predictor.run.is_export:  # a demonstration's rows are generated again
        options.require(labels="the table of rows")
    if options.target and task.loss_task != "binary":
        fixed = "findings" if task.lists_findings else "classes"
        raise InputError(f"this run has fixed {fixed}, {task.output_names}; leave out --target")
    if options.inherit_table_options and options.labels and options.labels == run.labels:
        names = [*TABLE_OPTIONS, *BREAST_OPTIONS, "target", *["subgroups"] * (task.unit == "row")]
        options = options.changed(**run.stated(*names) | options.stated(*names))
    as_named = task.model_copy(update=options.stated("target"))
    cohort = read_cohort(options.with_features(predictor.record.columns), as_named, trained=True)
    cohort.task = task
    return cohort


def leave_out_of_scope(cohort: Cohort, predictor: Predictor) -> None:
    """Drop the images that the run would give no decision."""
    reasons = cohort.headers.map(lambda header: predictor.record.scope.reason(header.tags))
    if outside := reasons[reasons != ""].tolist():
        example = f"for example, {outside[0]}. To take them all the same, add --ignore_scope true."
        if len(outside) == len(reasons):
            raise InputError(f"all of these images are outside the run's scope; {example}")
        cohort.note(f"Left out, as outside the run's scope: {count(len(outside), 'image')}; {example}")
    cohort.keep(reasons == "", "outside the run's scope")


def leave_out_seen(cohort: Cohort, predictor: Predictor, other_patients: bool) -> bool:
    """Drop the patients who shaped the weights or the thresholds. Return whether the rest are known to be others."""
    seen, compared = find_seen(cohort, [ids for run in predictor.runs for ids in run.seen_ids()], other_patients)
    hint = " If only their ids coincide, as between hospitals, add --other_patients." * (not other_patients)
    if seen.all():
        who = "rows" if cohort.noun == "row" else "patients"
        raise InputError(f"All of these {who} were used to train the run or to set its threshold.{hint}")
    if seen.any():
        number = count(int(seen.sum()), cohort.noun)
        cohort.note(f"Left out, as their patients served training or the threshold: {number}.{hint}")
    has_patients = cohort.noun == "image" or cohort.patients_known or predictor.record.patients_known
    if has_patients and not (compared or other_patients):
        cohort.note(IDS_NOT_COMPARED)
    cohort.keep(~seen, "patient served training or the threshold")
    return compared or other_patients
