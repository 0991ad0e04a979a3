import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler

from monai_reshape.errors import InputError
from monai_reshape.response import response_scores

SAMPLES = torch.randn(50, 8, generator=torch.Generator().manual_seed(0))


def network(outputs=2):
    return torch.nn.Sequential(torch.nn.Linear(8, 3), torch.nn.Tanh(), torch.nn.Linear(3, outputs))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": DistributedSampler(SAMPLES, 1, 0)}, "shuffles"),
        ({"batch_sampler": BatchSampler(RandomSampler(SAMPLES), 8, False)}, "shuffles"),
        ({"batch_size": 8, "drop_last": True}, "drops its last batch"),
    ],
)
def test_scores_that_could_not_be_matched_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        response_scores(network(), DataLoader(SAMPLES, **options), SAMPLES)


def test_a_dense_autoencoder_is_not_guessed():
    with pytest.raises(InputError, match="autoencoder=True"):
        response_scores(network(8), SAMPLES[:2], SAMPLES, method="paper")


def test_the_papers_method_works_in_inference_mode():
    classifier = network()
    with torch.inference_mode():
        inside = response_scores(classifier, SAMPLES[:2], SAMPLES, method="paper")
    torch.testing.assert_close(inside, response_scores(classifier, SAMPLES[:2], SAMPLES, method="paper"))
