import math
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from jaxpose.errors import DataError, StorageError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.video import Frame, Video
from jaxpose.frontend.synthetic import BACKDROP, paste_drawing, person
from jaxpose.frontend.synthetic.scenes import Appearance, render_scene
from jaxpose.progress import ignore_progress
from jaxpose.recognition import Recognizer, load_model
from jaxpose.recognition.config import FusionConfig
from jaxpose.recognition.decision.model import compute_threshold
from jaxpose.videos import (
    Excerpt,
    TrackFile,
    VideoResult,
    annotate_video,
    clustering,
    identification,
    pipeline,
    recognize_video,
    score_tracks,
)
from jaxpose.videos.embedding import embed_keyframes
from tests.videos.tracks import make_track

EVERY_BACK_END = Path(__file__).parents[1] / "formats" / "model-2.safetensors"


def write_still_video(path, pixels):
    write_video(path, (Frame(pixels, index / 4, 1 / 4) for index in range(4)))
    return path


@pytest.mark.parametrize("at_a_time", [384, 2])
def test_tracks_are_clustered_by_face_and_summed_by_person(
    recognizer, gallery, saved, monkeypatch, at_a_time
):
    monkeypatch.setattr(clustering, "_BATCH_TRACKS", at_a_time)
    (result,) = score_tracks(recognizer, TrackFile(saved), gallery)
    assert [(p.identity, p.seen, p.intervals) for p in result.people] == [
        ("p0", True, [(0, 1.5), (4, 5)]),
        ("p1", True, [(1.5, 3)]),
        ("p2", False, []),
    ]
    assert [group.intervals for group in result.unknown] == [[(0, 1), (2.5, 4)]]
    assert result.people[0].seconds == 2.5 and len(result.groups) == 3
    assert 1.5 <= result.presence["p1"].best.time < 3 and result.presence["p2"].best is None


@pytest.mark.parametrize("intruder", [1, 2], ids=["a stranger", "somebody else"])
def test_a_wrong_merge_gives_no_wrong_name(
    recognizer, gallery, saved, tmp_path, monkeypatch, intruder
):
    indices = [[0, intruder, 4], [3 - intruder], [3]]
    monkeypatch.setattr(
        pipeline, "cluster_tracks", lambda _, t, __: [[t[i] for i in own] for own in indices]
    )
    file = TrackFile(shutil.copy(saved, tmp_path))
    (result,) = score_tracks(recognizer, file, gallery)
    assert [track.identity for track in result.tracks] == ["p0", None, "p1", None, "p0"]
    stored = {each[:2] for each in file.read_assignments(*file.list_runs()).values()}
    assert stored == {(1, 1), (2, 2), (3, 3), (4, 4), (5, 1)}


@pytest.mark.parametrize("model", ["default", EVERY_BACK_END], ids=["default", "every back end"])
def test_cached_embeddings_score_as_their_faces_do(model, portraits, saved, tmp_path):
    recognizer, file = load_model(model), TrackFile(shutil.copy(saved, tmp_path))
    gallery = recognizer.enroll(portraits)
    ids = [each.best_keyframe_id for each in file.read_tracklets(*file.list_runs())]
    faces = [Portrait.decode(crop).restore_face() for crop in file.read_crops(ids)]
    with embed_keyframes(recognizer, file, ids, ignore_progress) as load_embeddings:
        actual = recognizer.compute_ratios(load_embeddings(ids[::-1]), gallery)[::-1]
        within = recognizer.compare_within_session(load_embeddings(ids))
    np.testing.assert_allclose(actual, recognizer.score(faces, gallery), atol=2e-3)
    # Padding and the block size do not change the ratio of a pair.
    pair = recognizer.compare_within_session(recognizer.embed_faces(faces[:2]))
    np.testing.assert_allclose(within[:2, :2], pair, atol=2e-3)


def test_each_keyframe_is_embedded_once(recognizer, gallery, party, monkeypatch):
    counts, embed_faces = [], Recognizer.embed_faces
    monkeypatch.setattr(
        Recognizer,
        "embed_faces",
        lambda r, faces: counts.append(len(faces)) or embed_faces(r, faces),
    )
    with TrackFile() as file:
        for _ in ("extracted", "saved"):
            recognize_video(recognizer, party, gallery, tracks=file)
            assert sum(counts) == len(file.read_tracklets(*file.list_runs()))


def test_saved_tracklets_do_not_depend_on_the_model(recognizer, portraits, party, saved):
    lite, file = load_model("lite"), TrackFile()
    recognize_video(lite, party, lite.enroll(portraits), tracks=file)
    actual, expected = (each.read_tracklets(*each.list_runs()) for each in (file, TrackFile(saved)))
    np.testing.assert_equal(actual, expected)


def test_simultaneous_tracks_never_share_a_name(recognizer, gallery, tmp_path):
    video = write_still_video(
        tmp_path / "twins.mp4", np.hstack([person(1).draw(15), person(1).draw()])
    )
    result = recognize_video(recognizer, video, gallery)
    assert [track.identity for track in result.tracks] == [None, "p1"]
    assert result.presence["p1"].near_misses == result.unknown


@pytest.mark.parametrize(("strangers", "named"), [(0, 1), (300, 0)])
def test_the_threshold_rises_with_the_clusters_tried(recognizer, gallery, strangers, named):
    decider = recognizer.make_decider(gallery.names)

    def count_named(*ratios):
        candidates = [
            identification._Candidate(
                [make_track([(index, index + 1)])],
                decider(np.array([ratio, -9, -9])),
                ratio,
                1.0,
                None,
            )
            for index, ratio in enumerate([*ratios, *[0.0] * strangers])
        ]
        return identification._confirm_names(candidates, decider).count("p0")

    alone, among_all = (compute_threshold(decider.model, 0.01 / count) + 0.1 for count in (3, 302))
    assert count_named(alone) == named
    assert count_named(alone, among_all) == 2


def test_faces_that_cannot_be_judged_are_counted(recognizer, gallery, tmp_path):
    pixels = np.full((320, 960, 3), BACKDROP, np.uint8)
    paste_drawing(pixels, person(0).draw(side=130), 90, 90)
    paste_drawing(pixels, cv2.GaussianBlur(person(1).draw(), (0, 0), 7), 320, 0)
    paste_drawing(pixels, person(5).draw(75), 640, 0)
    result = recognize_video(
        recognizer, write_still_video(tmp_path / "a.mp4", pixels), gallery, min_face=100
    )
    assert result.unjudged == {"small": 1, "poor": 1, "turned": 1} and len(result.tracks) == 2
    assert not any(each.seen for each in result.people)
    assert "3 tracks could not be judged" in result.caveat and "under 100 px" in result.caveat


def test_an_excerpt_keeps_the_videos_own_times(recognizer, gallery, party, tmp_path):
    result = recognize_video(
        recognizer, party, gallery, excerpt=Excerpt(2, 4.5, 4), keep_boxes=True
    )
    spans = [(group.identity, *group.intervals) for group in result.groups]
    assert spans == [("p1", (2, 3)), (None, (2.5, 4)), ("p0", (4, 4.5))]
    assert [track.frames for track in result.tracks[:2]] == [4, 6]
    annotate_video(result, tmp_path / "a.mp4")
    assert [frame.time for frame in Video(tmp_path / "a.mp4")] == [i / 4 for i in range(10)]


@pytest.mark.parametrize("excerpt", [(3, 2), (-1,), (math.nan,), (0, None, 0), (0, 1, math.inf)])
def test_an_impossible_excerpt_is_rejected(recognizer, gallery, party, excerpt):
    with pytest.raises(DataError, match="must be"):
        recognize_video(recognizer, party, gallery, excerpt=Excerpt(*excerpt))


def test_annotating_needs_boxes_and_never_overwrites_the_source(
    recognizer, gallery, party, saved, tmp_path
):
    with pytest.raises(DataError, match="keep_boxes"):
        annotate_video(*score_tracks(recognizer, TrackFile(saved), gallery), tmp_path / "a.mp4")
    with pytest.raises(StorageError, match="the video itself"):
        annotate_video(VideoResult(str(party), [], None), party)


def test_voting_scores_a_track_by_its_fraction_of_the_frames(recognizer, gallery, clip):
    config = recognizer.config.model_copy(update={"fusion": FusionConfig(frames="voting")})
    first, _ = recognize_video(replace(recognizer, config=config), clip, gallery).tracks
    assert first.identity == "p0"
    assert [candidate.score for candidate in first.candidates] == pytest.approx([1, 0, 0])


def test_a_name_does_not_cross_a_cut(recognizer, gallery, tmp_path):
    appearances = [Appearance(person(1), 0, 0, 1.5, 15), Appearance(person(9), 0, 1.5, 2, 5)]
    write_video(tmp_path / "cut.mp4", render_scene(appearances))
    tracks = recognize_video(recognizer, tmp_path / "cut.mp4", gallery).tracks
    assert [(t.identity, round(t.start, 2), round(t.end, 2)) for t in tracks] == [
        ("p1", 0, 1.5),
        (None, 1.5, 2),
    ]
