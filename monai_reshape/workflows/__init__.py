"""What the bundles share: options, the process group, cohorts and run folders."""

from monai_reshape.workflows.acceleration import TrainingInferer, feed
from monai_reshape.workflows.audit import AuditOptions, audit_cohort, audit_run, shuffled_loader
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.cohorts.splitting import keep_copies_together, training_cohort
from monai_reshape.workflows.evaluation import evaluate_run, evaluation_cohort, leave_out_seen
from monai_reshape.workflows.inference import images_to_score, score_folder
from monai_reshape.workflows.monitor import TrainingMonitor
from monai_reshape.workflows.one_class import OneClassInferer, OneClassOptions, one_class_cohort
from monai_reshape.workflows.options.trained_run import (
    EvaluateOptions,
    InferenceOptions,
    JudgingOptions,
    ScoringOptions,
)
from monai_reshape.workflows.options.training import LocalizationOptions, MammoOptions, TrainOptions
from monai_reshape.workflows.output_folder import OutputFolder
from monai_reshape.workflows.process import distributed, local_device, start, stop
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.saliency.judging import MapJudge
from monai_reshape.workflows.saliency.map_files import MapWriter
from monai_reshape.workflows.stopping import explain_errors
from monai_reshape.workflows.training import begin_run, finish_run, preprocessing_key, run_config
from monai_reshape.workflows.unusual import TrainingMoments, UnusualMarks

__all__ = [
    "AuditOptions",
    "Cohort",
    "EvaluateOptions",
    "InferenceOptions",
    "JudgingOptions",
    "LocalizationOptions",
    "MammoOptions",
    "MapJudge",
    "MapWriter",
    "OneClassInferer",
    "OneClassOptions",
    "OutputFolder",
    "RunFolder",
    "ScoringOptions",
    "TrainOptions",
    "TrainingInferer",
    "TrainingMoments",
    "TrainingMonitor",
    "UnusualMarks",
    "audit_cohort",
    "audit_run",
    "begin_run",
    "distributed",
    "evaluate_run",
    "evaluation_cohort",
    "explain_errors",
    "feed",
    "finish_run",
    "images_to_score",
    "keep_copies_together",
    "leave_out_seen",
    "local_device",
    "one_class_cohort",
    "preprocessing_key",
    "run_config",
    "score_folder",
    "shuffled_loader",
    "start",
    "stop",
    "training_cohort",
]
