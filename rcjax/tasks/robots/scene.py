"""An episode of a MuJoCo model as shapes and poses. It takes kinematics alone, and no GL."""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from rcjax.core.task import Task
from rcjax.results.recordings import Recording, Shape, placed
from rcjax.tasks.ranges import Range
from rcjax.tasks.robots.model import State

VIEW = (110, -15)
# MuJoCo shows the geoms in so many groups, unless it is asked for more.
VISIBLE_GROUPS = 3
DEFAULT_COLOUR = [0.5, 0.5, 0.5, 1.0]
# The thickness of a link that has no geom, as a share of the longest such link.
STICK = 0.1
# A height field keeps so many points each way.
TERRAIN_POINTS = 40
_KINDS = {
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name.upper()}")): name
    for name in ("plane", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
} | {int(mujoco.mjtGeom.mjGEOM_HFIELD): "terrain", int(mujoco.mjtGeom.mjGEOM_SDF): "mesh"}

Mesh = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Scene:
    """A step of its task lasts so many `seconds`."""

    model: mujoco.MjModel
    seconds: float
    target_speed: float | None

    def record(
        self, task: Task, states: Any, actions: np.ndarray, steps: np.ndarray
    ) -> Recording | None:
        """`states` has time first. None if a task that wraps this one hides the model's state."""
        found = State.within(states)
        if found is None:
            return None
        meshes: dict[str, Mesh] = {}
        poses = self._poses(np.asarray(found.qpos))
        shapes = [self._shape(geom, meshes) for geom in self._shown()]
        shapes += self._sticks({each.body for each in shapes})
        shapes = [self._in_world(each, poses[0]) for each in shapes]
        if all(each.kind == "plane" for each in shapes):
            return None
        slopes = [x for _, key, x in task._lineage() if key == "sim.slope"]
        slope = sum(float(each) for each in slopes if not isinstance(each, Range))
        return Recording(
            shapes=shapes,
            meshes=meshes,
            poses=_tilted(poses, slope).astype(np.float32),
            steps=steps,
            seconds_per_step=float(self.seconds),
            view=VIEW,
            follows=True,
            target_speed=self.target_speed,
        )

    def _poses(self, qpos: np.ndarray) -> np.ndarray:
        data, poses = mujoco.MjData(self.model), []
        for row in qpos:
            data.qpos[:] = row
            mujoco.mj_kinematics(self.model, data)
            poses.append(np.hstack([data.xpos, data.xquat]))
        return np.array(poses)

    def _shown(self) -> list[int]:
        """The geoms that MuJoCo shows. A body that has none of those shows its others."""
        model = self.model
        geoms = [geom for geom in range(model.ngeom) if self._colour(geom)[3] > 0]
        visible = {geom for geom in geoms if model.geom_group[geom] < VISIBLE_GROUPS}
        clothed = set(model.geom_bodyid[[*visible]])
        return [geom for geom in geoms if geom in visible or model.geom_bodyid[geom] not in clothed]

    def _colour(self, geom: int) -> list[float]:
        own, material = self.model.geom_rgba[geom].tolist(), self.model.geom_matid[geom]
        inherits = material >= 0 and own == DEFAULT_COLOUR
        return self.model.mat_rgba[material].tolist() if inherits else own

    def _shape(self, geom: int, meshes: dict[str, Mesh]) -> Shape:
        """Its mesh, if it has one, is added to the `meshes`."""
        model, colour, name = self.model, self._colour(geom), ""
        kind = _KINDS[int(model.geom_type[geom])]
        if model.geom_group[geom] >= VISIBLE_GROUPS:
            colour[3] = 1.0
        if kind in ("mesh", "terrain"):
            mesh = (_mesh if kind == "mesh" else _terrain)(model, model.geom_dataid[geom])
            name = hashlib.sha256(b"".join(each.tobytes() for each in mesh)).hexdigest()[:16]
            meshes[name] = mesh
        pose = [*model.geom_pos[geom].tolist(), *model.geom_quat[geom].tolist()]
        size, body = model.geom_size[geom].tolist(), int(model.geom_bodyid[geom])
        return Shape(kind, size, colour, body, pose, name)

    def _sticks(self, drawn: set[int]) -> Iterator[Shape]:
        """A body with no geom at all reaches to its children, so a robot stays in one piece."""
        model = self.model
        children = [x for x in range(1, model.nbody) if model.body_parentid[x] not in {0, *drawn}]
        lengths = np.linalg.norm(model.body_pos[children], axis=1).tolist()
        for child, length in zip(children, lengths, strict=True):
            if length > 0:
                end, quaternion = model.body_pos[child], np.zeros(4)
                mujoco.mju_quatZ2Vec(quaternion, end)
                pose = [*(end / 2).tolist(), *quaternion.tolist()]
                size, body = [STICK * max(lengths), length / 2, 0], int(model.body_parentid[child])
                yield Shape("capsule", size, DEFAULT_COLOUR, body, pose)

    def _in_world(self, shape: Shape, poses: np.ndarray) -> Shape:
        """A body that no joint moves, such as a table, counts as the world."""
        if self.model.body_weldid[shape.body]:
            return shape
        return shape._replace(body=0, pose=_composed(poses[shape.body], shape.pose).tolist())


def _mesh(model: mujoco.MjModel, index: int) -> Mesh:
    vertices = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
    triangles = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
    return vertices.copy(), triangles.copy()


def _terrain(model: mujoco.MjModel, index: int) -> Mesh:
    counts, (across, along, top, _) = model.hfield(index).data.shape, model.hfield_size[index]
    rows, columns = (np.linspace(0, n - 1, min(n, TERRAIN_POINTS)).astype(int) for n in counts)
    x, y = np.meshgrid(2 * columns / columns[-1] - 1, 2 * rows / rows[-1] - 1)
    heights = model.hfield(index).data[np.ix_(rows, columns)]
    vertices = np.stack([across * x, along * y, top * heights], -1).reshape(-1, 3)
    corners, up = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1, 1), len(columns)
    triangles = corners + np.array([[0, 1, up + 1], [0, up + 1, up]])
    return vertices.astype(np.float32), triangles.reshape(-1, 3).astype(np.int32)


def _tilted(poses: np.ndarray, degrees: float) -> np.ndarray:
    """A slope is simulated by turning gravity, and is shown by turning everything else."""
    half = np.radians(degrees) / 2
    return _composed(np.array([0, 0, 0, np.cos(half), 0, -np.sin(half), 0]), poses)


def _composed(outer: np.ndarray, inner: Any) -> np.ndarray:
    """Poses that are given in the frame of the `outer` one."""
    inner = np.asarray(inner)
    scalar, axis = inner[..., 3:4], inner[..., 4:]
    turned_scalar = outer[3] * scalar - (axis @ outer[4:])[..., None]
    turned_axis = outer[3] * axis + scalar * outer[4:] + np.cross(outer[4:], axis)
    return np.concatenate([placed(outer, inner[..., :3]), turned_scalar, turned_axis], -1)
